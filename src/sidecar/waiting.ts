import type { Agent } from './agent.ts';
import type { Reconciler } from './reconcile/loop.ts';
import { failureIn, isWritten } from './reconcile/settled.ts';

const SILENT =
  "no answer yet. Check network policies; in a service mesh, the proxy must start first. Under a mesh's CNI with a classic proxy, mount the Secret (certferry/access: mount)";

function whyUnwritten({ name, steps }: Reconciler): string {
  const own = steps.filter(({ reason }) => reason !== 'ConfigRefused');
  const cause = failureIn(own) ?? own.find(({ status }) => status === 'Unknown');
  return `${name}: ${cause?.reason === 'AwaitingSource' ? SILENT : cause?.message} (${cause?.reason})`;
}

/** Why the required bundles are not all written, a line for each. */
export function whatIsMissing({ reconcilers, problems, discovery, awaitsDiscovery }: Agent): string[] {
  if (!reconcilers)
    return [problems.find(({ reason }) => reason !== 'DiscoveryPending')?.message ?? `the config: ${SILENT}`];
  const awaited = awaitsDiscovery ? (discovery?.awaited ?? { problems, bundles: [] }) : undefined;
  const unwritten = reconcilers.filter(({ spec, steps }) => spec.required && !isWritten(steps));
  return [
    ...(awaited?.problems ?? []).map(({ reason, message }) => `${message} (${reason})`),
    ...[...unwritten, ...(awaited?.bundles ?? [])].map(whyUnwritten),
  ];
}
