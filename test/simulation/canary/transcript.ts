// Plays a transcript of the canary's protocol. A line at the margin is an event, and what is indented under it is the
// protocol's answer. The trial is 10 s, and the Lease is read and written as text, as in a cluster.
import { decide } from '../../../src/sidecar/gates/canary/protocol.ts';
import { formatRecords, parseRecords } from '../../../src/sidecar/gates/canary/records.ts';
import { ReplicaTracker } from '../../../src/sidecar/gates/canary/replica.ts';
import { admits, describeClearance } from '../../../src/sidecar/gates/canary/clearance.ts';
import { ModelLedger, canarySpec } from './ledger.ts';

const START = Date.parse('2030-01-01T00:00:00Z');
const seconds = (time) => `${(time - START) / 1000}s`;

function showRecord({ counter, bundle, names, claims, verdict }) {
  const claimed = claims.map(({ pod, until }) => `claimed by ${pod} until ${seconds(until)}`);
  const judged = verdict ? [`${verdict.passed ? 'passed' : 'failed'} in ${verdict.pod}`] : [];
  const set = `${bundle === 'default' ? '' : `${bundle} `}${names.join(' = ')}`;
  return `${counter}. ${set}: ${[...claimed, ...judged].join(', ') || 'unclaimed'}`;
}

export function play(transcript) {
  const pods = new Map();
  const contents = new Map();
  const setOf = (name) => ({ name, digest: contents.get(name) ?? name });
  let [now, inTouchSince, annotation] = [START, START - 60_000, undefined];

  /** `web/ca` is the bundle `ca` of the pod `web`. */
  function start(id, set, settings, health = 'healthy') {
    const [name, bundle] = id.split('/');
    const restart = () => (pod.tracker = new ReplicaTracker(canarySpec(settings, bundle), { name }));
    const pod = { ledger: new ModelLedger(), candidate: setOf(set), health, restart };
    restart();
    pod.ledger.swap(pod.candidate);
    pod.ledger.prove('checks');
    pods.set(id, pod);
    look(pod);
  }

  const look = (pod) => pod.tracker.observe(pod.ledger.gateInput(pod.candidate, pod.health), now);

  function act(id, isStopping = false) {
    const pod = pods.get(id);
    const said = [];
    for (;;) {
      if (said.length > 10) throw new Error(`${id} writes without end:\n${said.join('\n')}\n${annotation}`);
      const replica = { ...look(pod), isStopping };
      const view = pod.view ?? { annotation };
      const { clearance, write } = decide(parseRecords(view.annotation), replica, { now, inTouchSince });
      if (write) {
        const isStale = view.annotation !== annotation;
        const wait = write.wait?.[0] ? ` after ${write.wait[0] / 1000}s` : '';
        said.push(`${id}: ${isStale ? 'meets a conflict as it ' : ''}writes ${write.does}${wait}`);
        if (!isStale) annotation = formatRecords(write.records);
        pod.view = undefined;
      } else if (isStopping) {
        return said;
      } else if (replica.position === 'waits' && admits(clearance)) {
        pod.ledger.swap(pod.candidate);
        if (pod.health === 'failing') pod.ledger.prove('checks');
        return [...said, `${id}: takes ${pod.candidate.name}: ${describeClearance(clearance).message}`];
      } else {
        const { status, reason, message } = describeClearance(clearance);
        const detail = status === 'True' ? '' : `: ${message}`;
        return [...said, `${id}: keeps ${pod.ledger.current.set}, Cleared ${status} ${reason}${detail}`];
      }
    }
  }

  const change = (apply) => (id, word) => void (apply(pods.get(id), word), look(pods.get(id)));
  const POD_EVENTS = {
    'starts? on (\\S+)': (id, set) => start(id, set),
    'starts? on (\\S+) with another KEY_FORMAT': (id, set) => start(id, set, { keyFormat: 'stored' }),
    'starts? on the kept (\\S+)': (id, set) => start(id, set, {}, 'unknown'),
    'sees? (\\S+)': change((pod, set) => (pod.candidate = setOf(set))),
    'acts?': (id) => act(id),
    'reads? the Lease': change((pod) => (pod.view = { annotation })),
    'passes its trial': change((pod) => pod.ledger.prove('trial')),
    'rolls back, because (.+)': change((pod, cause) => (pod.ledger.rollBack(cause), (pod.health = 'unknown'))),
    'goes back to compare': change((pod) => pod.ledger.compare()),
    'fails on both sets': change((pod) => pod.ledger.failOnBoth()),
    '(?:is|are) (healthy|failing)': change((pod, health) => (pod.health = health)),
    'takes (\\S+) after all': change((pod, set) => (pod.ledger.swap(setOf(set)), pod.ledger.prove('checks'))),
    'restarts its sidecar': (id) => void pods.get(id).restart(),
    'is shut down': (id) => act(id, true),
  };
  const EVENTS = {
    '(\\d+)s pass': (amount) => void (now += amount * 1000),
    '(\\S+) has the content of (\\S+)': (name, other) => void contents.set(name, setOf(other).digest),
    'the API server comes back': () => void (inTouchSince = now),
    "the API server's clock is set back an hour": () => void ((now -= 3_600_000), (inTouchSince -= 3_600_000)),
    'the annotation is set to (.*)': (text) => void (annotation = text),
    'show the Lease': () => parseRecords(annotation).map(showRecord),
  };

  function answer(line) {
    for (const [pattern, event] of Object.entries(EVENTS)) {
      const match = new RegExp(`^${pattern}$`).exec(line);
      if (match) return event(...match.slice(1)) ?? [];
    }
    for (const [pattern, event] of Object.entries(POD_EVENTS)) {
      const match = new RegExp(`^(\\S+(?:, \\S+)*) ${pattern}$`).exec(line);
      if (match) return match[1].split(', ').flatMap((id) => event(id, ...match.slice(2)) ?? []);
    }
    throw new Error(`no such event: ${line}`);
  }

  return transcript
    .split('\n')
    .filter((line) => !line.startsWith(' '))
    .flatMap((line) => [line, ...(/^(#|$)/.test(line) ? [] : answer(line).map((text) => `    ${text}`))])
    .join('\n');
}
