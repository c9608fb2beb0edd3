// The report for programs. It is made a piece at a time, since a large fleet's would not fit in one string.
import { allTaken, type CertificateUse, type FleetReport, type PodReport } from '../../src/fleet/fleet-report.ts';
import type { PodAnswer } from '../../src/fleet/judge/pod-verdict.ts';

const identify = ({ cluster, pod }: PodReport): object => ({ cluster, namespace: pod.namespace, pod: pod.name });

function answerEntry({ question, container, bundle, answer }: PodAnswer): object {
  const grounds = answer.answer === 'yes' ? { evidence: answer.evidence } : { evidence: [], ...answer.finding };
  return { question, container, bundle, answer: answer.answer, ...grounds };
}

const podEntry = (report: PodReport): object => ({
  ...identify(report),
  taken: !report.behind,
  answer: report.answer,
  reason: report.behind?.message ?? null,
  reasonCode: report.behind?.reason ?? null,
  warnings: report.warnings,
  sidecars: report.sidecars,
  answers: report.answers.map(answerEntry),
  forced: report.forced,
  bundles: report.bundles,
});

function certificateEntry({ certificate, kinds, pods }: CertificateUse): object {
  const { subject, issuer, names, serial, notBefore, notAfter, fingerprint } = certificate;
  const fields = { subject, issuer, names, serial, notBefore, notAfter, fingerprint };
  return { kinds: [...kinds], ...fields, pods: [...pods].map(identify) };
}

function* listField<Item>(name: string, items: readonly Item[], toEntry: (item: Item) => object): Generator<string> {
  yield `,\n  "${name}": [`;
  for (const [index, item] of items.entries())
    yield `${index > 0 ? ',' : ''}\n    ${JSON.stringify(toEntry(item), null, 2).replaceAll('\n', '\n    ')}`;
  yield items.length > 0 ? '\n  ]' : ']';
}

export function* jsonReport(report: FleetReport, certificates?: readonly CertificateUse[]): Generator<string> {
  yield `{\n  "taken": ${allTaken(report)}`;
  yield* listField('problems', report.problems, (problem) => problem);
  yield* listField('warnings', report.warnings, (warning) => warning);
  if (certificates) yield* listField('certificates', certificates, certificateEntry);
  yield* listField('pods', report.pods, podEntry);
  yield '\n}\n';
}
