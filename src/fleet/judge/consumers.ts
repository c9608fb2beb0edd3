// Whether each container that gets a bundle's files or variables uses them as they are now.
//
// The sidecar reports what it has seen of ports and reloads, and the pod says which containers there are and when they
// started. Each fact speaks for one container. Being signalled is no evidence, and neither is good health.
import { posix } from 'node:path';
import type { BundleStatus, Evidence } from '../../api/status-schema.ts';
import { rowOf } from '../../apps/known-servers.ts';
import { VARIABLES_FILE, WATCHED_FILE } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import {
  FILE_LIST,
  finding,
  no,
  someOf,
  unknown,
  unverified,
  yes,
  type Answer,
  type FileChoice,
  type Finding,
  type Objection,
} from './answer.ts';
import { filesOf, filesWith, ofKind } from './bundle-contents.ts';
import type { Container, DeclaredBundle } from './listed-pod.ts';
import type { SeenBundle } from './observation.ts';

/** The kubelet cuts a container's start to whole seconds. */
const START_PRECISION = 1000;
/** The kubelet reads a container's variables before it starts it, and notes the time after. */
const START_MARGIN = 2000;

interface Change {
  readonly file: string;
  readonly at: number;
}

interface Consumer {
  readonly container: Container;
  readonly changes: readonly Change[];
  /** An init container that may have left this one a copy. No restart and no reload renews that. */
  readonly copier?: Container;
}

/** Evidence, with the container that it speaks for if that is known. */
interface Fact extends Evidence {
  readonly owner?: string;
}

const isForVariables = (file: string): boolean => file === VARIABLES_FILE || file === WATCHED_FILE;
const isFromWire = ({ kind }: Evidence): boolean => kind === 'handshake' || kind === 'ca-list';
const nameContainer = (name: string): string => `the container ${quote(name)}`;

function nameFiles(changes: readonly Change[]): string {
  const names = changes.map(({ file }) =>
    file === FILE_LIST ? 'list of files' : isForVariables(file) ? 'variables' : file,
  );
  return someOf([...new Set(names)]);
}

export const sidecarTooOld = ({ status }: Pick<SeenBundle, 'status'>, missing: string): Finding =>
  finding('SidecarTooOld', `its sidecar has version ${status.version ?? '0.1'}, and reports no ${missing}. Upgrade it`);

function changesIn({ bundle, sidecar }: SeenBundle, choice: FileChoice): Change[] {
  // Nobody revokes a pod's labels or annotations, and the gate itself changes the latter.
  const podFiles = sidecar.mounts
    .filter(({ path }) => bundle.sources.some(({ reference }) => reference === `file://${path}`))
    .flatMap((mount) => mount.podFiles);
  const changes = filesOf(bundle)
    .filter(({ name }) => !podFiles.includes(name))
    .map(({ name, changedAt }) => ({ file: name, at: Date.parse(changedAt) }));
  // An application may still use a file that has gone.
  const removedAt = Date.parse(bundle.inventory?.noFileRemovedSince ?? '');
  if (removedAt > 0) changes.push({ file: FILE_LIST, at: removedAt });
  return choice === 'all' ? changes : changes.filter(({ file }) => choice.includes(file));
}

const declaredBundle = ({ sidecar: { bundles }, bundle }: SeenBundle): DeclaredBundle | undefined =>
  bundles.find(({ name }) => name === bundle.name) ?? bundles.find(({ name }) => name === undefined);

/** The files that it mounts one by one. The kubelet never updates such a mount while the container runs. */
function pinnedFiles({ subPaths }: Container, { name, files }: BundleStatus): string[] {
  // A bundle's folder may be named like one of its files.
  const isFolder = (path: string): boolean =>
    posix.basename(path) === name && posix.basename(posix.dirname(path)) !== name;
  return subPaths
    .filter((path) => !isFolder(path))
    .map((path) => posix.basename(path))
    .filter((file) => files.includes(file));
}

/** A path that names no file of the bundle may be a folder or a pattern. */
function isAmongPaths(paths: readonly string[], file: string, { bundle, status }: SeenBundle): boolean {
  return paths.some((path) => {
    const folders = path.split('/');
    const inOtherBundle = !folders.includes(bundle.name) && status.bundles.some(({ name }) => folders.includes(name));
    const last = posix.basename(path);
    return !inOtherBundle && (last === file || !bundle.files.includes(last));
  });
}

const copiesAtStart = ({ copiedPaths }: Container, file: string, seen: SeenBundle): boolean =>
  isAmongPaths(copiedPaths, file, seen);

/** Whether the file holds CAs that a known server may have taken for its default roots, which no reload reads again. */
function keepsAsDefaultRoots(container: Container, file: string, seen: SeenBundle): boolean {
  const { keepsSystemRoots, hasStaticCas } = rowOf(declaredBundle(seen)?.app) ?? {};
  const isAmongSystemRoots = keepsSystemRoots === true && isAmongPaths(container.systemRootPaths, file, seen);
  const mayBeInStaticConfig = hasStaticCas === true && container.hidesStaticConfig;
  if (!isAmongSystemRoots && !mayBeInStaticConfig) return false;
  return ofKind(seen.bundle, 'ca').some(({ fingerprint }) => filesWith(seen.bundle, fingerprint).includes(file));
}

function gets(container: Container, file: string, seen: SeenBundle): boolean {
  const { pod, sidecar } = seen;
  if (file === WATCHED_FILE) return pod.directUses.some((use) => use.container === container.name && use.isWatched);
  const volumes = file === VARIABLES_FILE ? container.fedFrom : container.volumes;
  if (sidecar.volume === undefined)
    return container.isApplication && volumes.some((volume) => sidecar.writableVolumes.includes(volume));
  const pinned = pinnedFiles(container, seen.bundle);
  if (pinned.length > 0 && pinned.length === container.subPaths.length && !isForVariables(file))
    return pinned.includes(file);
  const isConsumer = declaredBundle(seen)?.consumers.includes(container.name) ?? container.isApplication;
  return isConsumer && volumes.includes(sidecar.volume);
}

function consumersOf(changes: readonly Change[], seen: SeenBundle): Consumer[] {
  const { pod } = seen;
  const running = pod.containers.filter(({ state }) => state !== 'completed');
  const changesOf = (container: Container): Change[] => changes.filter(({ file }) => gets(container, file, seen));
  const sharesVolume = (one: Container, other: Container): boolean =>
    other.isApplication && one.sharedVolumes.some((volume) => other.volumes.includes(volume));
  const consumers = [
    ...running.map((container) => ({ container, changes: changesOf(container) })),
    ...pod.initContainers.flatMap((copier) =>
      running
        .filter((container) => sharesVolume(copier, container))
        .map((container) => ({ container, copier, changes: changesOf(copier) })),
    ),
  ].filter((consumer) => consumer.changes.length > 0);
  if (consumers.length > 0) return consumers;
  // The spec does not show who gets them, so it may be any container of the application.
  return running.filter(({ isApplication }) => isApplication).map((container) => ({ container, changes }));
}

const soleName = (containers: readonly Container[]): string | undefined =>
  containers.length === 1 ? containers[0]?.name : undefined;

/** `candidates` are the containers that get the files. Only they can present the leaf. */
function ownerOf(evidence: Evidence, candidates: readonly Container[], seen: SeenBundle): string | undefined {
  const { container, port, uid } = evidence;
  const isPossibleUser = ({ user }: Container): boolean => uid === undefined || !user || user === uid;
  return (
    container ??
    soleName(seen.pod.containers.filter(({ ports }) => port !== undefined && ports.includes(port))) ??
    (isFromWire(evidence) ? undefined : declaredBundle(seen)?.notified) ??
    soleName(candidates) ??
    soleName(candidates.filter(isPossibleUser))
  );
}

function startedAfter(container: Container, { at }: Change, seen: SeenBundle): boolean {
  const { pod, bundle } = seen;
  const start = Date.parse(container.startedAt ?? '');
  if (start >= at + START_MARGIN) return true;
  if (!(start + START_PRECISION > at)) return false;
  // The times are too close to tell, but the sidecar may know the order.
  const { writtenBeforeStartAt = '', restartsApplication = false } = bundle.inventory ?? {};
  if (pod.waitsForFiles && bundle.required && at <= Date.parse(writtenBeforeStartAt)) return true;
  const wasSignalled = (declaredBundle(seen)?.notified ?? container.name) === container.name;
  return restartsApplication && wasSignalled && bundle.taken && container.state !== 'completed';
}

/** What shows that the consumer uses this file. Handshakes count only if every listener that may be its own agrees. */
function proofOf(
  { container, copier }: Consumer,
  file: string,
  facts: readonly Fact[],
  seen: SeenBundle,
): Fact | undefined {
  // Nothing but a new process takes new variables or default roots.
  if (isForVariables(file) || keepsAsDefaultRoots(container, file, seen)) return undefined;
  const relevant = facts.filter(
    ({ files, owner = container.name }) => files.includes(file) && owner === container.name,
  );
  const hasOwnCopy = copiesAtStart(container, file, seen);
  // A hook or a command may renew that copy, and a server's own reload does not. If its listener has the new file all
  // the same, something else in it reads the copy.
  if (hasOwnCopy && relevant.some(({ kind }) => kind === 'reload' || kind === 'signal')) return undefined;
  const mayReadCopy = hasOwnCopy || copier !== undefined || pinnedFiles(container, seen.bundle).includes(file);
  const hasDoubtfulListener = relevant.some(({ kind, result }) => kind === 'handshake' && result !== 'new');
  return relevant.find((fact) => {
    if (fact.result !== 'new' || fact.owner === undefined) return false;
    return fact.kind === 'handshake' ? !hasDoubtfulListener : isFromWire(fact) || !mayReadCopy;
  });
}

function adviceOnStart(container: Container, unproven: readonly Change[], seen: SeenBundle): string | undefined {
  if (unproven.some(({ file }) => copiesAtStart(container, file, seen)))
    return 'Its command makes a copy when it starts. Restart it, or have it read the mounted file';
  if (unproven.some(({ file }) => keepsAsDefaultRoots(container, file, seen)))
    return 'It may take them for its default roots, which it reads only once. Restart it';
  return undefined;
}

function adviceFor({ container, copier }: Consumer, relevant: readonly Fact[]): string {
  if (copier) return `The init container ${quote(copier.name)} may have left it a copy. Replace the pod`;
  const own = relevant.filter(({ owner }) => owner === container.name);
  const explained = own.find(({ result }) => result === 'unknown');
  if (explained) return `${explained.detail.charAt(0).toUpperCase()}${explained.detail.slice(1)}`;
  const unclaimed = relevant.find(({ owner, result, port }) => !owner && result === 'new' && port !== undefined);
  if (unclaimed) return `If port ${unclaimed.port} is its own, declare that port in its spec. Otherwise restart it`;
  return 'Restart it, reload it with certferry/app, reload-url or reload-command, or unmount the volume if it is unused';
}

/** For changes that nothing shows the consumer to use: whether it is known not to. */
function objectionTo(
  consumer: Consumer,
  unproven: readonly Change[],
  facts: readonly Fact[],
  seen: SeenBundle,
): Objection {
  const { container, copier } = consumer;
  const name = nameContainer(container.name);
  const old = (message: string): Objection => no(finding('OldValueInUse', message));
  const afterStart = copier
    ? []
    : unproven.filter(({ at }) => Date.parse(container.startedAt ?? '') + START_PRECISION <= at);
  if (afterStart.some(({ file }) => isForVariables(file)))
    return old(`${name} started before its variables changed. Restart it`);
  const pinned = afterStart.filter(({ file }) => pinnedFiles(container, seen.bundle).includes(file));
  if (pinned.length > 0) return old(`${name} mounts ${nameFiles(pinned)} by subPath, which never updates. Restart it`);
  if (!seen.bundle.evidence) return unknown(sidecarTooOld(seen, 'evidence that files are in use'));

  const relevant = facts.filter(({ files }) => unproven.some(({ file }) => files.includes(file)));
  const refusal = relevant.find(({ result, owner = container.name }) => result === 'old' && owner === container.name);
  if (refusal) return old(`${name}: ${refusal.detail}`);
  const advice = adviceOnStart(container, unproven, seen) ?? adviceFor(consumer, relevant);
  const message = `nothing shows that ${name} uses the new ${nameFiles(unproven)}. ${advice}`;
  return unverified(finding('UseUnproven', message));
}

function answerConsumer(consumer: Consumer, facts: readonly Fact[], seen: SeenBundle): Answer[] {
  const { container, copier, changes } = consumer;
  const name = nameContainer(container.name);
  const missed = changes.filter((change) => !startedAfter(copier ?? container, change, seen));
  if (missed.length === 0)
    return [
      yes('process', `${name} started at ${container.startedAt}, after the last change to ${nameFiles(changes)}`),
    ];

  const proofs = missed.map(({ file }) => proofOf(consumer, file, facts, seen));
  const unproven = missed.filter((_, index) => !proofs[index]);
  if (unproven.length > 0) return [objectionTo(consumer, unproven, facts, seen)];
  return [...new Set(proofs)].flatMap((proof) =>
    proof && proof.kind !== 'signal' ? yes(proof.kind, `${name}: ${proof.detail}`) : [],
  );
}

/** An answer for each consumer of those files, and for each listener that is seen to be old. */
export function answerInUse(choice: FileChoice, seen: SeenBundle): Answer[] {
  const changes = changesIn(seen, choice);
  if (changes.length === 0) return [];
  const consumers = consumersOf(changes, seen);
  const candidates = [...new Set(consumers.map(({ container }) => container))];
  const facts = (seen.bundle.evidence ?? [])
    .filter(({ files }) => changes.some(({ file }) => files.includes(file)))
    .map((evidence): Fact => ({ owner: ownerOf(evidence, candidates, seen), ...evidence }));
  const ofListeners = facts.flatMap((fact) => {
    const message = fact.owner ? `${nameContainer(fact.owner)}: ${fact.detail}` : fact.detail;
    if (fact.result === 'pending')
      return unknown(finding('AwaitingEvidence', message), { action: 'ask-again', mayLast: true });
    return fact.result === 'old' && isFromWire(fact) ? no(finding('OldValueInUse', message)) : [];
  });
  return [...ofListeners, ...consumers.flatMap((consumer) => answerConsumer(consumer, facts, seen))];
}
