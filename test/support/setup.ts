import { startApiServer } from './api-server.ts';
import build from './build.ts';
import { startMoto } from './moto.ts';
import { hasTool, installTools } from './tools.ts';

export default async function setup({ provide }) {
  build();
  const missing = installTools();
  const notice =
    `SKIPPED: every test that needs ${missing.join(', ')}.\n` +
    'Install micromamba (https://mamba.readthedocs.io) and run npm test again; it fetches them from conda-forge.';
  if (missing.length > 0 && process.env.CI === 'true') throw new Error(`CI=true allows no skips.\n${notice}`);

  const [api, moto] = await Promise.all([hasTool('etcd') && startApiServer(), hasTool('moto_server') && startMoto()]);
  if (api) provide('cluster', api.cluster);
  if (moto) provide('moto', moto.url);
  return async () => {
    await Promise.all([api && api.stop(), moto && moto.stop()]);
    if (missing.length > 0) console.warn(`\n${notice}\n`);
  };
}
