// What the spec of a known server's container shows about its reload. Only injection uses this.
import { posix } from 'node:path';
import type { V1Container, V1VolumeProjection } from '@kubernetes/client-node';
import type { Client } from './client-script.ts';

/** Why the row's reload cannot work (`refusal`), or may not (`warning`). The message ends with what to do. */
export interface ContainerProblem {
  readonly severity: 'refusal' | 'warning';
  readonly message: string;
}

type Check = (container: V1Container) => ContainerProblem | undefined;

const refusal = (message: string): ContainerProblem => ({ severity: 'refusal', message });

/** The words of its command line, including those of a script that is given to a shell. */
const wordsOf = ({ command = [], args = [] }: V1Container): string[] =>
  [...command, ...args].flatMap((word) => word.split(/[\s;'"]+/));

const variableNamesOf = ({ env = [] }: V1Container): string[] => env.map(({ name }) => name);

/** The official image's entrypoint adds -W, and Bitnami's does not. */
const checkHaproxy: Check = (container) => {
  const words = wordsOf(container);
  const startsHaproxy = words.some(
    (word, index) => posix.basename(word) === 'haproxy' && words[index + 1]?.[0] === '-',
  );
  const skipsEntrypoint = Boolean(container.command?.length) && !words.some((word) => word.includes('entrypoint'));
  const lacksMaster = (skipsEntrypoint && startsHaproxy) || /bitnami\w*\/haproxy\b/.test(container.image ?? '');
  if (!lacksMaster || words.some((word) => /^-Ws?$/.test(word))) return undefined;
  return refusal('HAProxy ignores its reload signal unless it runs with -W. Add -W to its arguments');
};

const checkCaddy: Check = (container) => {
  if (!wordsOf(container).some((word) => ['--resume', 'reverse-proxy', 'file-server'].includes(word))) return undefined;
  return refusal(
    'Caddy ignores its reload signal unless it has read a config file. Start it with "caddy run --config"',
  );
};

/** Traefik reads its static config from one place only, so flags that leave out the file provider show that it is off. */
const checkTraefik: Check = (container) => {
  const flags = wordsOf(container).map((word) => word.toLowerCase());
  const has = (prefix: string): boolean => flags.some((flag) => flag.startsWith(prefix));
  if (!has('--providers.') || has('--providers.file') || has('--configfile')) return undefined;
  return refusal(
    'Traefik reads certificates from files only through its file provider, and without one SIGHUP ends it. Add --providers.file.directory',
  );
};

/** MySQL and MariaDB always have a root password, unless a variable says that it is empty. */
function checkRootPassword(container: V1Container, { passwords }: Client): ContainerProblem | undefined {
  const names = variableNamesOf(container);
  const isGiven = names.some((name) => passwords.includes(name.replace(/_FILE$/, '')) || name.includes('ALLOW_EMPTY'));
  const hidden = names.find((name) => /_(RANDOM_ROOT_PASSWORD|ROOT_PASSWORD_HASH)$/.test(name));
  if (isGiven || (!hidden && container.envFrom?.length)) return undefined;
  const cause = hidden ? `${hidden} does not give the root password` : 'no variable holds the root password';
  return { severity: 'warning', message: `${cause}, so nothing can reload the server. Put it in ${passwords[0]}` };
}

const SIGNAL_CHECKS: Readonly<Record<string, Check>> = {
  haproxy: checkHaproxy,
  caddy: checkCaddy,
  traefik: checkTraefik,
};

/** For a container that gets its row's own reload. `client` is the row's client, if that is what reloads it. */
export function checkServerContainer(
  app: string,
  container: V1Container,
  client?: Client,
): ContainerProblem | undefined {
  if (!client) return SIGNAL_CHECKS[app]?.(container);
  return client.needsPassword ? checkRootPassword(container, client) : undefined;
}

/**
 * The sources of a projected volume with the present value of each password that the container takes from a Secret.
 * The companion's own variables keep the values of its start, and the server may restart on newer ones.
 */
export function passwordProjections(
  { env = [], envFrom = [] }: V1Container,
  { passwords }: Client,
): V1VolumeProjection[] {
  const single = env.map(({ name: variable, valueFrom }) => ({ variable, ...valueFrom?.secretKeyRef }));
  const inBulk = envFrom.flatMap(({ secretRef, prefix = '' }) =>
    passwords
      .filter((variable) => variable.startsWith(prefix))
      .map((variable) => ({ variable, name: secretRef?.name, key: variable.slice(prefix.length) })),
  );
  return [...single, ...inBulk].flatMap(({ variable, name, key }, index) =>
    name && key && passwords.includes(variable)
      ? { secret: { name, optional: true, items: [{ key, path: `${variable}.${index}` }] } }
      : [],
  );
}
