// The application of a simulated pod, and the notifiers that reach it.
import { sleep } from '../../../src/lib/clock.ts';
import { Fault } from '../../../src/lib/errors.ts';
import { REPLACEMENT, SENT, UNNEEDED } from '../../../src/sidecar/notify/notifier.ts';
import { certificatesFromPem } from '../../../src/pki/certificate.ts';

/** A PROCESS that no process has. */
export const MISSPELT = 'ap';

function signalNotifier(pod, key, clock, alive) {
  const confirm = async () => {
    if (!pod.app || key === MISSPELT) throw new Fault('waiting', 'no process', 'ProcessNotFound');
  };
  const deliver = async ({ first, swapTicks }) => {
    if (!alive() || pod.faults.has('hang')) await new Promise(() => {});
    if (!pod.app || key === MISSPELT) return confirm();
    if (first && pod.app.startTicks > swapTicks) return UNNEEDED;
    if (pod.faults.has('hook')) throw new Fault('failed', 'the hook answered 500');
    pod.reloadApp();
    pod.onDelivery(key);
    // The reply takes a while, so files can change after the application has read them and before it answers.
    await sleep(clock, pod.random() * 1500);
    return SENT;
  };
  return { kind: 'signal', key, target: key, repeatable: true, deliver, confirm };
}

function rolloutNotifier(pod, alive) {
  const ask = () => {
    if (pod.faults.has('hook')) throw new Fault('failed', 'the API server answered 500');
    if (alive()) pod.rolloutAsked = true;
  };
  return {
    kind: 'rollout',
    key: 'rollout',
    target: 'rollout',
    repeatable: false,
    deliver: async ({ first }) => (first === 'early' ? UNNEEDED : (ask(), { sent: true, receipt: REPLACEMENT })),
    async confirm(receipt) {
      if (receipt !== REPLACEMENT) return;
      ask();
      throw new Fault('failed', 'not replaced yet', 'AwaitingReplacement');
    },
  };
}

export const notifiersOf = (pod, { process, rollout }, clock, alive) => [
  ...(process ? [signalNotifier(pod, process, clock, alive)] : []),
  ...(rollout ? [rolloutNotifier(pod, alive)] : []),
];

const parsed = new Map();

export async function probe(pod) {
  pod.onProbe();
  if (!pod.app || pod.faults.has('port')) throw new Fault('waiting', 'refused', 'NotListening');
  const pem = pod.app.files.web?.['tls.crt'] ?? '';
  if (!parsed.has(pem)) parsed.set(pem, certificatesFromPem(pem));
  return parsed.get(pem);
}
