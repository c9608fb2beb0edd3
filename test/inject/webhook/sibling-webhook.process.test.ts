import { expect, it } from 'vitest';
import { ownApiServer, publishing } from '../../support/ca-publishers.ts';
import { TARGETS, caTarget, namesIn } from '../../support/ca-targets.ts';
import { newCa } from '../../support/certs.ts';
import { adminCall } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';

const KIND = 'validatingwebhookconfiguration';

needs('etcd', 'kube-apiserver')('publishing a CA', () => {
  const api = ownApiServer();

  it("leaves the system's roots to a webhook outside the cluster, beside one inside it", async () => {
    const target = caTarget(api.cluster, KIND);
    const manifest = TARGETS[KIND].manifest(target.name, { url: 'https://policy.invalid' });
    manifest.webhooks[1].clientConfig = { service: { namespace: 'shop', name: 'policy' } };
    await adminCall(api.cluster, 'POST', TARGETS[KIND].collection, { ...manifest, metadata: { name: target.name } });

    await (await publishing(api.cluster, [target])).replica(newCa('ours')).mayWrite();
    const [outside, inside] = (await target.get()).webhooks.map(({ clientConfig }) => clientConfig);
    expect([outside, namesIn(inside.caBundle)]).toEqual([{ url: 'https://policy.invalid/admit' }, ['ours']]);
  });
});
