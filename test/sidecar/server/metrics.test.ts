import { expect, it } from 'vitest';
import { ReplyScheduler } from '../../../src/sidecar/server/long-replies.ts';
import { renderMetrics } from '../../../src/sidecar/server/metrics.ts';
import { virtualClock } from '../../support/virtual-clock.ts';

async function samplesOf(pattern, fields, general = {}) {
  const bundle = { name: 'web', certificates: [], sources: [], notifications: [], ...fields };
  const status = { bundles: [{ name: 'web', status: () => bundle }], config: null, ...general };
  const lines = String(await renderMetrics(status, new ReplyScheduler(virtualClock()))).split('\n');
  return lines.filter((line) => line.startsWith('certferry_') && pattern.test(line));
}

it('gives the start and the end of one leaf, the first to expire, where a bundle has several', async () => {
  const leaf = (from, to) => ({
    kind: 'leaf',
    notBefore: new Date(from * 1000).toISOString(),
    notAfter: new Date(to * 1000).toISOString(),
  });
  expect(await samplesOf(/certificate_/, { certificates: [leaf(10, 900), leaf(20, 500), leaf(30, 700)] })).toEqual([
    'certferry_certificate_expiration_timestamp_seconds{bundle="web",kind="leaf"} 500',
    'certferry_certificate_not_before_timestamp_seconds{bundle="web",kind="leaf"} 20',
  ]);
});

it('gives one series for each kind of evidence and port, and one for each listener', async () => {
  const evidence = [
    { kind: 'handshake', result: 'old', port: 443, files: ['a.crt'] },
    { kind: 'handshake', result: 'old', port: 443, files: ['b.crt'] },
    { kind: 'signal', result: 'unknown', files: ['password'] },
  ];
  const listeners = [{ address: '127.0.0.1:443', port: 443, state: 'tls' }];
  expect(await samplesOf(/evidence|listener/, { evidence }, { listeners })).toEqual([
    'certferry_bundle_evidence{bundle="web",kind="handshake",result="old",port="443"} 1',
    'certferry_bundle_evidence{bundle="web",kind="signal",result="unknown",port=""} 1',
    'certferry_listener{address="127.0.0.1:443",state="tls"} 1',
  ]);
});
