// The files that a container's spec shows it to take only when it starts. Paths are given as they lie in the volume.
import { posix } from 'node:path';
import type { V1Container, V1VolumeMount } from '@kubernetes/client-node';
import { isUnder } from '../../api/pod-description.ts';

/** A shell command that reads files in order to put them elsewhere, with its arguments. */
const COPYING = /(?:^|[\s;&|(`/])(?:cat|cp|install|rsync|openssl|keytool|base64|sed|awk)\s([^;&|\n)`]*)/g;

/** Where the Linux distributions keep the system's roots. */
const SYSTEM_ROOT_FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs', '/etc/pki/ca-trust/extracted/pem'];

const inVolume = (paths: readonly string[], mounts: readonly V1VolumeMount[]): string[] =>
  mounts.flatMap(({ mountPath, subPath = '' }) =>
    paths
      .filter((path) => isUnder(path, mountPath))
      .map((path) => posix.join(subPath, posix.relative(mountPath, path))),
  );

/** What its own command copies out of these mounts. */
export function copiedPathsOf({ command = [], args = [] }: V1Container, mounts: readonly V1VolumeMount[]): string[] {
  if (mounts.length === 0) return [];
  const script = [...command, ...args].join(' ').replace(/\\\n|["']/g, '');
  const words = [...script.matchAll(COPYING)].flatMap(([, rest = '']) => rest.split(/[\s<>=:]+/));
  return inVolume(words, mounts);
}

/** The variables that name the roots of a whole process, for OpenSSL and Go or for Traefik, and Traefik's flags for that. */
const ROOTS_VARIABLE = /^SSL_CERT_(FILE|DIR)$|_ROOTCAS$/;
const ROOTS_FLAG = /\.rootcas[= ](\S+)/gi;

/** What in these mounts takes the place of the system's roots. */
export function systemRootPathsOf(
  { command = [], args = [], env = [] }: V1Container,
  mounts: readonly V1VolumeMount[],
): string[] {
  if (mounts.length === 0) return [];
  const byVariable = env.flatMap(({ name, value = '' }) => (ROOTS_VARIABLE.test(name) ? value : []));
  const byFlag = [...[...command, ...args].join(' ').matchAll(ROOTS_FLAG)].map(([, value = '']) => value);
  const named = [...byVariable, ...byFlag].flatMap((list) => list.split(/[:,"']/));
  const mountedOver = SYSTEM_ROOT_FOLDERS.filter((folder) =>
    mounts.some(({ mountPath }) => isUnder(folder, mountPath) && isUnder(mountPath, folder)),
  );
  return inVolume([...named, ...mountedOver], mounts);
}

/** Whether Traefik's static config is in a file, as it is unless flags or variables give it. */
export function hidesStaticConfig({ command = [], args = [], env = [] }: V1Container): boolean {
  const line = [...command, ...args].join(' ').toLowerCase();
  const isShown = line.includes('--providers.') || env.some(({ name }) => name.startsWith('TRAEFIK_PROVIDERS_'));
  return !isShown || line.includes('--configfile');
}
