// From what a replica has seen of its targets to the Published condition, and to whether a leaf may be written.
import type { X509Certificate } from 'node:crypto';
import { failed, passed, pending, type StepResult } from '../../../api/conditions.ts';
import { quote, type Fault } from '../../../lib/errors.ts';
import { distinct, nameOf } from '../../../pki/certificate.ts';
import type { TargetView } from './target-view.ts';
import type { Timing } from './timing.ts';

/** What one replica asks of the targets. */
export interface CaNeeds {
  /** Of the newest good set: its CAs, and those of them that its leaf leads to. Absent while there is none. */
  readonly wanted?: { readonly cas: readonly X509Certificate[]; readonly issuers: readonly X509Certificate[] };
  /** The issuers of the leaf in the volume, and of each earlier leaf that the application may still serve. */
  readonly inUse: readonly X509Certificate[];
}

/** The Published condition, and whether the wanted leaf may be written now. */
export interface Publication extends StepResult {
  readonly mayWrite: boolean;
}

export interface TargetReport {
  readonly label: string;
  readonly view: Pick<TargetView, 'state' | 'pausedAt' | 'heldFor' | 'keptFor'>;
  readonly readFailure?: Fault;
  readonly patchFailure?: Fault;
  readonly isRefreshing: boolean;
  readonly isContested: boolean;
}

export const neededCas = ({ wanted, inUse }: CaNeeds): X509Certificate[] =>
  distinct([...(wanted?.cas ?? []), ...(wanted?.issuers ?? []), ...inUse]);

const isAmong = (cas: readonly X509Certificate[], ca: X509Certificate): boolean =>
  cas.some(({ fingerprint256 }) => fingerprint256 === ca.fingerprint256);

/** Whether the target trusts the CA, and will go on doing so until this replica can renew its lease. */
function isTrusted(report: TargetReport, ca: X509Certificate, { inUse }: CaNeeds, timing: Timing): boolean {
  const { view, patchFailure } = report;
  if ((view.heldFor(ca.fingerprint256) ?? -1) < timing.publishDelay) return false;
  const cannotRenew = patchFailure !== undefined && view.pausedAt === undefined;
  return view.keptFor(ca.fingerprint256) > timing.resync || isAmong(inUse, ca) || cannotRenew;
}

function mayWrite(reports: readonly TargetReport[], needs: CaNeeds, timing: Timing): boolean {
  const issuers = needs.wanted?.issuers ?? [];
  if (issuers.length === 0) return true;
  // A plain renewal: whatever trusts a leaf that is served now trusts this one, so the targets need not be asked.
  if (needs.inUse.length > 0 && needs.inUse.every((ca) => isAmong(issuers, ca))) return true;
  return reports.every((report) => {
    const trusted = issuers.filter((ca) => isTrusted(report, ca, needs, timing));
    // One issuer of a cross-signed leaf is enough, but it may be the one that is about to expire.
    return report.view.state.is === 'absent' || trusted.length >= (report.patchFailure ? 1 : issuers.length);
  });
}

function conditionOf(report: TargetReport, needs: CaNeeds, timing: Timing): StepResult {
  const { label, view } = report;
  const failure = report.readFailure ?? (view.state.is === 'invalid' ? view.state.problem : report.patchFailure);
  if (failure) return failed(failure.reason ?? 'CaTargetUnreadable', failure.message);
  if (view.state.is === 'unread') return pending('CaPending', `reading ${label}`);
  if (report.isRefreshing) return pending('Refreshing', `reading ${label} again`);
  if (view.state.is === 'absent') return passed('CaTargetAbsent', `not there yet, or with no webhooks: ${label}`);
  if (report.isContested) {
    const message = `something else keeps undoing the caBundle or the annotation of ${label}, so it is repaired less often. Let only certferry set them`;
    return failed('CaContested', message);
  }
  const awaited = neededCas(needs).find((ca) => !isTrusted(report, ca, needs, timing));
  if (!awaited) return passed('CaPublished', `the CAs are in ${label}`);
  const message = `waiting until the CA ${quote(nameOf(awaited))} has been in ${label} for ${timing.publishDelay / 1000}s`;
  return pending('CaPending', message);
}

const rankOf = ({ status, reason }: StepResult): number =>
  status === 'False' ? 0 : status === 'Unknown' ? 1 : reason === 'CaTargetAbsent' ? 2 : 3;

const firstFew = (items: readonly string[], separator: string): string =>
  [...items.slice(0, 3), ...(items.length > 3 ? [`and ${items.length - 3} more`] : [])].join(separator);

/** What is said of several targets alike is said once. */
function summarise(conditions: readonly { readonly message?: string; readonly label: string }[]): string {
  const labels = new Map<string, string[]>();
  for (const { message = '', label } of conditions) {
    const form = message.replace(label, '\0');
    labels.set(form, [...(labels.get(form) ?? []), label]);
  }
  const messages = [...labels].map(([form, alike]) => form.replace('\0', firstFew(alike, ', ')));
  return firstFew(messages, '; ');
}

export function publicationOf(reports: readonly TargetReport[], needs: CaNeeds, timing: Timing): Publication {
  const conditions = reports.map((report) => ({ ...conditionOf(report, needs, timing), label: report.label }));
  if (neededCas(needs).length === 0) {
    const message = 'the bundle has no CA to publish';
    conditions.unshift({ status: needs.wanted ? 'False' : 'Unknown', reason: 'NoCaToPublish', message, label: '' });
  }
  const { status, reason } = conditions.reduce((a, b) => (rankOf(b) < rankOf(a) ? b : a));
  const message = summarise(conditions.filter((condition) => condition.reason === reason));
  return { status, reason, message, mayWrite: mayWrite(reports, needs, timing) };
}
