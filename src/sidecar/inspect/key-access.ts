// Whether certferry may write to the volume, and whether the application's user may read the keys in it.
import { accessSync, constants, existsSync, statSync, type Stats } from 'node:fs';
import { dirname, join } from 'node:path';
import { PIPES } from '../../apps/companion-script.ts';
import { rowOf } from '../../apps/known-servers.ts';
import { PROCESS_SETTINGS } from '../../config/settings.ts';
import type { BundleSpec } from '../../config/spec.ts';
import type { Finding } from '../../lib/data.ts';
import type { Leaf } from '../bundle/plan-types.ts';
import { findTarget } from '../notify/target.ts';
import { readProc, readProcessTable } from '../notify/proc.ts';
import type { Disk } from '../volume/disk.ts';
import { stickyWarning, volumeFault } from '../volume/layout.ts';

const folderFinding = (result: Finding['result'], detail: string): Finding[] => [{ result, check: 'folder', detail }];

/** A pipeline that tries a certificate has no volume: DIR is the default, and nothing is mounted there. */
export function lacksVolume(root: string, isInPod: boolean): boolean {
  return !isInPod && root === PROCESS_SETTINGS.dir.default && !existsSync(dirname(root));
}

export function checkFolder({ dir }: BundleSpec, disk: Disk): Finding[] {
  let existing = dir;
  while (!existsSync(existing)) existing = dirname(existing);
  if (!statSync(existing).isDirectory()) return folderFinding('fail', `${existing} is not a folder. Set DIR to one`);
  try {
    accessSync(existing, constants.W_OK | constants.X_OK);
  } catch (error) {
    return folderFinding('fail', volumeFault(existing, error).message);
  }
  const warning = stickyWarning(disk, dir);
  return warning
    ? folderFinding('warn', warning)
    : folderFinding('ok', `${dir} can be ${existing === dir ? 'written' : 'created'}`);
}

export interface Reader {
  readonly user: number;
  readonly groups: readonly number[];
  readonly overridesModes: boolean;
}

/** CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH. */
const READ_ANYTHING = 0b110;

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    // The check of the folder, or of the command, says why.
    return undefined;
  }
}

function userOfProcess({ process: name, pidFile, app }: BundleSpec): Reader | undefined {
  const target = pidFile ? { pidFile } : { name: name ?? rowOf(app)?.process ?? '' };
  let status: string;
  try {
    status = target.name === '' ? '' : (readProc(`${findTarget(target, readProcessTable()).pid}/status`) ?? '');
  } catch {
    return undefined;
  }
  const words = (key: string): string[] => new RegExp(`^${key}:(.*)`, 'm').exec(status)?.[1]?.match(/\w+/g) ?? [];
  // Of the four IDs on each line, the last is the one for files.
  const [user, group] = [words('Uid')[3], words('Gid')[3]];
  if (user === undefined) return undefined;
  return {
    user: Number(user),
    groups: [group, ...words('Groups')].map(Number),
    overridesModes: (parseInt(words('CapEff')[0]?.slice(-1) ?? '0', 16) & READ_ANYTHING) !== 0,
  };
}

/** The companion made its pipes as the application's user. Every container has the pod's other groups. */
function userOfCompanion({ reloadPipes }: BundleSpec, key: Stats): Reader | undefined {
  const pipe = reloadPipes === undefined ? undefined : statOf(join(reloadPipes, PIPES.run));
  // A server that starts as root may drop to any user.
  if (!pipe || pipe.uid === 0) return undefined;
  const isPodsGroup = key.gid !== process.getgid?.() && process.getgroups?.().includes(key.gid);
  const reader = { user: pipe.uid, groups: isPodsGroup ? [pipe.gid, key.gid] : [pipe.gid], overridesModes: false };
  // Whether the pod has joined the sidecar's own group does not show here.
  return mayRead(reader, key) || (key.mode & 0o040) === 0 ? reader : undefined;
}

type File = Pick<Stats, 'uid' | 'gid' | 'mode'>;

function mayRead({ user, groups, overridesModes }: Reader, { uid, gid, mode }: File): boolean {
  return overridesModes || (mode & (user === uid ? 0o400 : groups.includes(gid) ? 0o040 : 0o004)) !== 0;
}

export function judgeKey(name: string, file: File, reader: Reader | undefined, mustBePrivate: boolean): Finding {
  const finding = (result: Finding['result'], detail: string): Finding => ({ result, check: 'key', detail });
  const key = `${name} (owner ${file.uid}, group ${file.gid}, mode 0${(file.mode & 0o777).toString(8)})`;
  const fix = "Run certferry as the application's user";
  const isTooOpen = (file.mode & (file.uid === 0 ? 0o037 : 0o077)) !== 0;
  if (mustBePrivate && (isTooOpen || (reader && ![0, reader.user].includes(file.uid))))
    return finding('fail', `the server refuses ${key}, as others may read it. ${fix}, with FILE_MODE=0600`);
  if (!reader) {
    return file.mode & 0o004
      ? finding('ok', `any user may read ${key}`)
      : finding('warn', `the application's user does not show here. Check that it may read ${key}`);
  }
  return mayRead(reader, file)
    ? finding('ok', `the application's user ${reader.user} may read ${key}`)
    : finding('fail', `the application's user ${reader.user} may not read ${key}. ${fix}, or give both that group`);
}

/** Nothing before the first files, or if no setting says what the application is. */
export function checkKeyAccess(spec: BundleSpec, leaves: readonly Leaf[]): Finding[] {
  if ((spec.app ?? spec.process ?? spec.pidFile ?? spec.reloadPipes) === undefined) return [];
  // A leaf with no key as PEM is in a keystore.
  const keyFiles = new Set(leaves.flatMap(({ keyFile, certFile, files }) => keyFile ?? (certFile ? [] : files)));
  return [...keyFiles].flatMap((name) => {
    const file = statOf(join(spec.dir, name));
    if (!file) return [];
    const reader = userOfProcess(spec) ?? userOfCompanion(spec, file);
    return judgeKey(name, file, reader, rowOf(spec.app)?.privateKey === true);
  });
}
