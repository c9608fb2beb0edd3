// What each container of a pod finds, by the rules of the kubelet and the runtime. It shares no code with injection.
// certferry's files come from the sidecar's own parser and plan. test/pods/adoption.test.ts holds it to a real kubelet.
import { posix } from 'node:path';
import { planBundle } from '../../src/sidecar/bundle/plan.ts';
import { EMPTY_VOLUME } from '../../src/sidecar/bundle/plan-types.ts';
import { readOptions } from '../../src/config/options.ts';
import { sourcesOf } from '../../src/config/spec.ts';
import { containersIn, variablesOf } from './injection.ts';
import { present } from './specs.ts';

const IMAGE_FILES = ['/etc/passwd', '/etc/ssl/certs/roots.pem', '/opt/app/run', '/usr/lib/libc.so', '/var/run/app.pid'];
const SIDECAR_FILES = [
  '/etc/ssl/certs/roots.pem',
  '/opt/certferry/certferry.js',
  '/usr/lib/libc.so',
  '/nodejs/bin/node',
];

const isCertferry = ({ image }) => /\/certferry:/.test(image);
const within = (path, folder) => folder === '' || path === folder || path.startsWith(`${folder}/`);
const clean = (path) => posix.join('/', path, '.').replace(/\/$/, '');

/** An image named `user-N` runs as N. One named `drops-N` starts as root, and takes N's own groups before it reads. */
function processOf({ securityContext: pod = {} }, { name, image, securityContext: own = {} }) {
  const [, kind, number] = /(user|drops)-(\d+)/.exec(image) ?? [];
  const imageUser = kind === 'user' ? Number(number) : isCertferry({ image }) ? 65532 : 0;
  const uid = own.runAsUser ?? pod.runAsUser ?? imageUser;
  if (uid === 0 && (own.runAsNonRoot ?? pod.runAsNonRoot)) throw new Error(`${name} would run as root`);
  const isPrivileged = uid === 0 && !own.capabilities?.drop?.includes('ALL');
  if (isPrivileged && kind === 'drops')
    return { uid: Number(number), gid: Number(number), groups: [Number(number)], isPrivileged: true };
  const gid = own.runAsGroup ?? pod.runAsGroup ?? (uid === imageUser ? uid : 0);
  const groups = [gid, pod.fsGroup ?? [], pod.supplementalGroups ?? []].flat();
  return { uid, gid, groups, readsAll: isPrivileged, isPrivileged };
}

const mayRead = ({ uid, groups, readsAll }, file) =>
  Boolean(readsAll || file.mode & (uid === file.uid ? 0o400 : groups.includes(file.gid) ? 0o040 : 0o004));

function projectedBy(source, world) {
  const { secret, configMap, downwardAPI, serviceAccountToken } = source;
  if (downwardAPI) return downwardAPI.items.map(({ path, mode }) => ({ path, mode, text: '' }));
  if (serviceAccountToken) return [{ path: serviceAccountToken.path, text: 'token', isToken: true }];
  const { name, items, optional } = secret ?? configMap;
  const data = name === 'kube-root-ca.crt' ? world.configMaps.roots : world[secret ? 'secrets' : 'configMaps'][name];
  const wanted = items?.length ? items : Object.keys(data ?? {}).map((key) => ({ key, path: key }));
  if (!optional && (!data || wanted.some(({ key }) => !(key in data)))) throw new Error(`cannot mount ${name}`);
  return wanted.filter(({ key }) => data?.[key] !== undefined).map((item) => ({ ...item, text: data[item.key] }));
}

/** `files` by path from the volume's top. In a volume that the kubelet writes, it also makes the nested mount points. */
function setUp({ secret, configMap, projected, csi }, spec, world) {
  const { fsGroup } = spec.securityContext ?? {};
  if (csi) {
    const files = Object.entries(world.csi).map(([name, text]) => [
      `/${name}`,
      { text, uid: 0, gid: fsGroup ?? 0, mode: (name === 'tls.key' && world.csiKeyMode) || 0o644 },
    ]);
    return { files: new Map(files), folders: new Set(), hasMountPoints: true };
  }
  const body = secret ?? configMap ?? projected;
  if (!body) return { files: new Map(), folders: new Set() };
  const users = new Set(
    containersIn(spec).map((one) => one.securityContext?.runAsUser ?? spec.securityContext?.runAsUser),
  );
  const podUser = users.size === 1 ? [...users][0] : undefined;
  const sources = projected?.sources ?? [secret ? { secret: { ...secret, name: secret.secretName } } : { configMap }];
  const files = sources
    .flatMap((source) => projectedBy(source, world))
    .map(({ path, text, mode = body.defaultMode ?? 0o644, isToken }) => {
      const own = isToken && (podUser ?? fsGroup) !== undefined ? 0o600 : mode;
      const uid = (isToken && podUser) || 0;
      return [clean(path), { text, uid, gid: fsGroup ?? 0, mode: fsGroup === undefined ? own : own | 0o440 }];
    });
  return { files: new Map(files), folders: new Set(), hasMountPoints: true };
}

/** The files of a container by path. The kubelet first makes each missing subPath, and the runtime then mounts from the top down. */
function mountAll(container, volumes) {
  const mounts = (container.volumeMounts ?? [])
    .map((mount) => ({
      ...mount,
      at: clean(mount.mountPath),
      from: clean(mount.subPath ?? ''),
      ...volumes.get(mount.name),
    }))
    .sort((a, b) => a.at.length - b.at.length);
  for (const { from, files, folders } of mounts) if (!files.has(from)) folders.add(from);
  const own = isCertferry(container) ? SIDECAR_FILES : IMAGE_FILES;
  const view = new Map(own.map((path) => [path, { uid: 0, gid: 0, mode: 0o644 }]));
  for (const [index, { at, from, files }] of mounts.entries()) {
    const parent = mounts.slice(0, index).findLast((other) => within(at, other.at));
    if (parent?.at === at) throw new Error(`${container.name} has two mounts at ${at}`);
    const point = parent && parent.from + at.slice(parent.at.length);
    const exists = parent && [...parent.folders, ...parent.files.keys()].some((path) => within(path, point));
    if (parent?.readOnly && !parent.hasMountPoints && !exists)
      throw new Error(`${container.name}: cannot make the mount point ${at} in a read-only mount`);
    for (const path of [...view.keys()]) if (within(path, at)) view.delete(path);
    for (const [path, file] of files) if (within(path, from)) view.set(at + path.slice(from.length), file);
  }
  return view;
}

function read({ origin }, view, user, world) {
  if (origin.kind === 'aws') return present({ password: 'from AWS' });
  if (origin.kind !== 'file') {
    const data = world[origin.kind === 'secret' ? 'secrets' : 'configMaps'][origin.name];
    return data ? present(data) : { state: 'absent' };
  }
  const files = [...view].filter(([path]) => posix.dirname(path) === origin.path);
  if (files.some(([, file]) => !mayRead(user, file))) throw new Error(`certferry may not read ${origin.path}`);
  if (files.length === 0) return { state: 'absent' };
  const modes = new Map(files.map(([path, { mode }]) => [posix.basename(path), mode]));
  return { ...present(Object.fromEntries(files.map(([path, { text }]) => [posix.basename(path), text]))), modes };
}

async function deliver(spec, container, volumes, world) {
  const [view, user] = [mountAll(container, volumes), processOf(spec, container)];
  const hidden = SIDECAR_FILES.find((path) => !view.has(path));
  if (hidden) throw new Error(`a mount hides ${hidden} from certferry`);
  const { bundles } = readOptions({ ...variablesOf(container), POD_NAME: 'web' }, {});
  for (const bundle of bundles.spec ? [bundles.spec] : await bundles.parse()) {
    const readings = new Map(sourcesOf(bundle).map((source) => [source.label, read(source, view, user, world)]));
    const plan = await planBundle(bundle, readings, EMPTY_VOLUME, Date.now());
    if (plan.verdict !== 'accepted') throw new Error(`certferry never becomes ready: ${plan.message}`);
    const mount = container.volumeMounts.find(({ mountPath, readOnly }) => !readOnly && within(bundle.dir, mountPath));
    const folder = bundle.dir.slice(mount.mountPath.length);
    const owner = { uid: user.uid, gid: spec.securityContext?.fsGroup ?? user.gid };
    for (const { name, mode, bytes } of plan.files)
      volumes.get(mount.name).files.set(`${folder}/${name}`, { ...owner, mode, text: bytes?.toString() });
  }
}

/** Every container with its process and its view of the files, once the pod has started. Rejects if it would not. */
async function start(spec, world) {
  const mounted = containersIn(spec).flatMap(({ volumeMounts = [] }) => volumeMounts.map(({ name }) => name));
  const used = spec.volumes.filter(({ name }) => mounted.includes(name));
  const volumes = new Map(used.map((volume) => [volume.name, setUp(volume, spec, world)]));
  const started = [];
  for (const container of containersIn(spec)) {
    if (isCertferry(container)) await deliver(spec, container, volumes, world);
    const isRunning = spec.containers.includes(container) || container.restartPolicy === 'Always';
    started.push({ container, isRunning, user: processOf(spec, container), view: mountAll(container, volumes) });
  }
  return started;
}

const isApplication = ({ container }) => !isCertferry(container) && container.command?.[3] !== 'certferry-reload';

/** For each of the application's containers, its user and its files. */
export async function runPod({ spec }, world) {
  const seen = (await start(spec, world)).filter(isApplication).map(({ container, user, view }) => {
    const files = [...view].map(([path, file]) => [path, { ...file, readable: mayRead(user, file) }]);
    return [container.name, { uid: user.uid, files: Object.fromEntries(files) }];
  });
  return Object.fromEntries(seen);
}

/**
 * The kernel's check on /proc/PID/root and /proc/PID/environ: the same user and the same group. Root with the default
 * capabilities can take any user and group first. Root without them lacks what a root with them has, and is denied.
 */
function mayLookInto(one, other) {
  if (one.isPrivileged) return true;
  return one.uid === other.uid && one.gid === other.gid && !other.readsAll;
}

/**
 * What each of the application's containers can get at in any way: the others that it can look into through /proc,
 * and the text of each file that it can read there, in its own mounts, or in a Secret that `granted` names.
 */
export async function reachOf({ spec }, world, granted = []) {
  const started = await start(spec, world);
  const hasToken = spec.automountServiceAccountToken !== false;
  const fromApi = hasToken ? granted.flatMap((name) => Object.values(world.secrets[name] ?? {})) : [];
  const reach = started.filter(isApplication).map((one) => {
    const beside =
      spec.shareProcessNamespace && one.isRunning ? started.filter((other) => other !== one && other.isRunning) : [];
    const open = beside.filter((other) => mayLookInto(one.user, other.user));
    const texts = [one, ...open].flatMap(({ view }) =>
      [...view.values()]
        .filter((file) => file.text && (one.user.isPrivileged || mayRead(one.user, file)))
        .map(({ text }) => text),
    );
    const containers = open.filter(isApplication).map(({ container }) => container.name);
    return [one.container.name, { containers, texts: new Set([...texts, ...fromApi]) }];
  });
  return Object.fromEntries(reach);
}

/** One sorted line for each file of a container under `folder`: its path, and whether it may be read. */
export const listingOf = ({ files }, folder = '') =>
  Object.entries(files)
    .filter(([path]) => within(path, folder))
    .map(([path, { readable }]) => `${path} ${readable ? 'readable' : 'denied'}`)
    .sort();

/** PostgreSQL's check of its key, in be-secure-common.c. */
export function postgresAccepts({ uid: user, files }, path) {
  const { uid, mode, readable } = files[path];
  return readable && (uid === user ? !(mode & 0o077) : uid === 0 && !(mode & 0o037));
}

/** The kubelet's rule, for quantities that are written alike. */
export function qosOf({ spec }) {
  const pairs = containersIn(spec).flatMap(({ resources: { requests, limits } = {} }) =>
    ['cpu', 'memory'].map((name) => [requests?.[name] ?? limits?.[name], limits?.[name]]),
  );
  if (pairs.every(([request]) => !request)) return 'BestEffort';
  return pairs.every(([request, limit]) => limit && request === limit) ? 'Guaranteed' : 'Burstable';
}
