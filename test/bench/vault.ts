import fs from 'node:fs';
import { freePort, until } from '../support/processes.ts';
import { tool } from '../support/tools.ts';

/** A Vault dev server that holds a certificate and key, and a way to start Vault Agent rendering both. */
export async function startVault(rig, fields) {
  const address = `127.0.0.1:${await freePort()}`;
  rig.start(tool('vault'), [
    'server',
    '-dev',
    '-dev-root-token-id=bench',
    '-dev-no-store-token',
    `-dev-listen-address=${address}`,
  ]);
  const body = JSON.stringify({ data: { cert: fields['tls.crt'], key: fields['tls.key'] } });
  await until(
    'Vault',
    async () =>
      (
        await fetch(`http://${address}/v1/secret/data/web`, {
          method: 'POST',
          headers: { 'x-vault-token': 'bench' },
          body,
        })
      ).ok,
  );
  return (...flags) => {
    const template = ['cert', 'key'].map((field) => ({
      destination: rig.path(field),
      contents: `{{ with secret "secret/data/web" }}{{ .Data.data.${field} }}{{ end }}`,
    }));
    const method = [{ type: 'token_file', config: { token_file_path: rig.file('bench') } }];
    const config = rig.file(
      JSON.stringify({ vault: { address: `http://${address}` }, auto_auth: { method }, template }),
    );
    const agent = rig.start(tool('vault'), ['agent', `-config=${config}`, ...flags]);
    return Object.assign(agent, {
      rendered: () => fs.readFileSync(template[1].destination, 'utf8') === fields['tls.key'],
    });
  };
}
