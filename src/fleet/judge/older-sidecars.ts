// All that concerns sidecars that give no inventory. The oldest give no conditions or warnings either, and report only
// the certificates that they have checked. Here alone, a file's name is taken as a hint, and only ever against the pod.
import type { BundleStatus, FileStatus, SourceStatus } from '../../api/status-schema.ts';
import { CA_FILE, CERT_FILE, KEY_FILE } from '../../lib/data.ts';
import { doubt, finding, someOf, unknown, type Answer, type Finding } from './answer.ts';
import { hasCas, hasLeaf, ofKind } from './bundle-contents.ts';
import type { SeenBundle, SidecarReply } from './observation.ts';

const FORMAT_FILES = ['tls-combined.pem', 'tls.der', 'keystore.p12', 'truststore.p12'];
const KEY = /(^|[._-])(priv(ate)?)?key(\.(pem|der))?$/i;
const PEM_OR_DER = /\.(crt|cert?|pem|der|p7[bc])$|^(ca|cert)[a-z_-]*$/i;
const STORE = /\.(p12|pfx|jks)$/i;

const hasNoInventory = (bundle: BundleStatus): boolean => bundle.inventory === undefined;
const hasNoConditions = (bundle: BundleStatus): boolean => bundle.conditions === undefined;

/** Files that are named like certificates, and that the oldest sidecars copy without a look. */
function unseenCertificateFiles(bundle: BundleStatus): string[] {
  if (!hasNoConditions(bundle)) return [];
  const checked = [hasLeaf(bundle) ? CERT_FILE : [], hasCas(bundle) ? CA_FILE : []].flat();
  const others = bundle.files.filter(
    (name) => PEM_OR_DER.test(name) && !KEY.test(name) && !checked.includes(name) && !FORMAT_FILES.includes(name),
  );
  // RENAME gives a checked file another name.
  const renamed = checked.filter((name) => !bundle.files.includes(name));
  return others.length > renamed.length ? others : [];
}

export const mayHideCas = (bundle: BundleStatus): boolean => unseenCertificateFiles(bundle).length > 0;

/** Whether a bundle in which no leaf was recognised may hold one all the same, such as server.crt. */
export function mayHideLeaf(bundle: BundleStatus): boolean {
  if (!hasNoInventory(bundle) || hasLeaf(bundle)) return false;
  return (
    mayHideCas(bundle) ||
    bundle.files.some((name) => STORE.test(name) && !/trust/i.test(name)) ||
    (bundle.warnings?.some(({ reason }) => reason === 'CertificateUnchecked') ?? false)
  );
}

/** Anything may lie in a file other than the chain, its key and the CA file. */
function uninspectedFileAnswers(bundle: BundleStatus): Answer[] {
  if (!hasNoInventory(bundle)) return [];
  const hasCaFile = ofKind(bundle, 'ca').some(({ file }) => file === undefined);
  const checked = [...(hasLeaf(bundle) ? [CERT_FILE, KEY_FILE] : []), ...(hasCaFile ? [CA_FILE] : [])];
  if (bundle.files.length <= checked.length) return [];
  const others = someOf(bundle.files.filter((name) => !checked.includes(name)));
  return [doubt(finding('CertificatesUnseen', `its sidecar is too old to report what is in ${others}. Upgrade it`))];
}

export function olderLeafAnswers(bundle: BundleStatus): Answer[] {
  if (!mayHideLeaf(bundle)) return uninspectedFileAnswers(bundle);
  const message = 'it may hold a leaf that is copied unchecked. Name it in CERT and KEY, or CAs in CA';
  return [unknown(finding('CertificatesUnseen', message))];
}

export function olderCaAnswers(bundle: BundleStatus): Answer[] {
  if (!mayHideCas(bundle)) return uninspectedFileAnswers(bundle);
  const files = someOf(unseenCertificateFiles(bundle));
  const message = `the CAs in ${files} are not known. Name the field in CA, or upgrade the sidecar`;
  return [unknown(finding('CertificatesUnseen', message))];
}

/** Without an inventory, every file may have changed at the last swap. */
export function fileChanges(bundle: BundleStatus): readonly Pick<FileStatus, 'name' | 'isIdentity' | 'changedAt'>[] {
  if (bundle.inventory) return bundle.inventory.files;
  const isIdentity = (name: string): boolean => hasLeaf(bundle) && (name === CERT_FILE || name === KEY_FILE);
  return bundle.files.map((name) => ({ name, isIdentity: isIdentity(name), changedAt: bundle.writtenAt ?? '' }));
}

/** Later sidecars are unsettled until they have answered a refresh. */
export function checkReread(source: SourceStatus, { refresh }: SidecarReply): Finding | undefined {
  const since = refresh?.requestedAt;
  if (since === undefined || (source.lastContact !== null && source.lastContact >= since)) return undefined;
  return finding('AwaitingRefresh', `it has not read ${source.reference} again yet`);
}

function expiredLeaf({ bundle, sidecar, status, listedAt }: SeenBundle): Finding | undefined {
  const leaf = ofKind(bundle, 'leaf').find(({ notAfter }) => Date.parse(notAfter) < listedAt);
  if (!leaf) return undefined;
  // Only ALLOW_EXPIRED lets an expired leaf be written. A config file could override the variable.
  const isAllowed = (bundle.writtenAt ?? '') > leaf.notAfter || (sidecar.allowsExpired && !status.config);
  return isAllowed ? undefined : finding('HeldLeafExpired', `its leaf expired at ${leaf.notAfter}`);
}

function unverifiable({ bundle, sidecar }: SeenBundle): Finding | undefined {
  if (!sidecar.verifies || !mayHideLeaf(bundle) || !bundle.files.some((name) => KEY.test(name))) return undefined;
  return finding('CertificatesUnseen', 'VERIFY_ADDRESS is set, but no leaf was recognised. Set CERT and KEY');
}

/** What the conditions would have said. */
export function checkOlderBundle(seen: SeenBundle): Finding | undefined {
  if (!hasNoConditions(seen.bundle)) return undefined;
  return (
    expiredLeaf(seen) ??
    unverifiable(seen) ??
    seen.bundle.sources.map((source) => checkReread(source, seen)).find(Boolean)
  );
}

/** In place of the warnings that the oldest sidecars do not give. */
export function olderWarnings(bundle: BundleStatus, isStrict: boolean): Finding[] {
  if (!hasNoConditions(bundle)) return [];
  if (isStrict) return [finding('SidecarTooOld', 'its sidecar gives no warnings, which --strict needs. Upgrade it')];
  const untried = bundle.stage === 'notified' && bundle.notifications.find(({ succeeded }) => succeeded === 0);
  if (!untried || untried.notifier === 'rollout') return [];
  const message = `its sidecar reports no conditions, so it cannot tell whether its ${untried.notifier} will reach the application`;
  return [finding('NotifierUntried', message)];
}

/** No sidecar that leaves out its version had another. */
export const versionOf = ({ status }: SidecarReply): string | null => (status ? (status.version ?? '0.1.0') : null);
