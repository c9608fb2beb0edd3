import { expect, it } from 'vitest';
import { issue, tlsFields } from '../../support/certs.ts';
import { needs } from '../../support/needs.ts';
import { slowKeystore } from '../../support/slow-secrets.ts';
import { teamsScene } from '../../support/teams.ts';

needs('etcd', 'kube-apiserver')('SELECTOR', () => {
  it("becomes ready, and renews one team's files, while another's Secrets are still being judged", async () => {
    const { teams, run } = await teamsScene({ teams: 2, clusterWide: true });
    const [slow, other] = teams;
    for (let count = 0; count < 40; count++) await slow.put(`slow-${count}`, { 'tls.crt': slowKeystore(4_900_000) });
    const first = await other.put('web', tlsFields(issue()));
    const sidecar = await run({ namespaces: teams.map(({ name }) => name).join() });
    await sidecar.ready();
    expect(other.files('web')).toEqual(first);
    const renewed = await other.put('web', tlsFields(issue()));
    await expect.poll(() => other.files('web')).toEqual(renewed);
    // Judging them all takes minutes.
    const judged = (await sidecar.status()).bundles.filter(({ error }) => /encrypted/.test(error ?? ''));
    expect(judged.length).toBeLessThan(40);
  });
});
