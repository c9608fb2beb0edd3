import { load } from 'js-yaml';
import { expect, it, vi } from 'vitest';
import { findCluster } from '../../src/kube/config.ts';
import { newCa } from '../support/certs.ts';
import { writeKubeconfig } from '../support/kube.ts';
import { scene } from '../support/scene.ts';

vi.mock('js-yaml', { spy: true });

it('parses a kubeconfig once, and again only when its text changes', async () => {
  const KUBECONFIG = scene().path('kubeconfig');
  const ca = newCa().cert;
  const write = (token) => writeKubeconfig(KUBECONFIG, { server: 'https://127.0.0.1:1', ca, token });
  const authorization = async () => (await findCluster({ KUBECONFIG })).options.headers.Authorization;

  write('first');
  expect([await authorization(), await authorization()]).toEqual(['Bearer first', 'Bearer first']);
  expect(load).toHaveBeenCalledTimes(1);
  write('other');
  expect(await authorization()).toBe('Bearer other');
  expect(load).toHaveBeenCalledTimes(2);
});
