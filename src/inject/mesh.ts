// Service meshes, known by the names of their containers.
import { ANY_POD } from '../config/pod-name.ts';
import { isAws } from '../config/reference.ts';
import { sourcesOf } from '../config/spec.ts';
import { originsOf, type Parsed } from './bundle-settings.ts';
import type { Container, PodSpec } from './pod-types.ts';

const PROXIES = ['istio-proxy', 'linkerd-proxy', 'kuma-sidecar', 'consul-dataplane'];
/** These only check the redirection that the mesh's CNI plugin set up before any container ran. */
const CNI_CHECKS = ['istio-validation', 'linkerd-network-validator', 'kuma-validation'];
const SETUP = [...CNI_CHECKS, 'istio-init', 'linkerd-init', 'kuma-init', 'consul-connect-inject-init'];

export const isMesh = ({ name }: Container): boolean => PROXIES.includes(name) || SETUP.includes(name);

export const isNativeProxy = ({ name, restartPolicy }: Container): boolean =>
  PROXIES.includes(name) && restartPolicy === 'Always';

/** Whether all traffic goes to a proxy that starts only after the init containers. */
export const startsOffline = ({ initContainers, containers }: PodSpec): boolean =>
  (initContainers ?? []).some(({ name }) => CNI_CHECKS.includes(name)) &&
  containers.some(({ name }) => PROXIES.includes(name));

/** A canary needs the API's versions, and the kubelet needs a Secret's name. */
export const allowsMountAccess = ({ bundles }: Parsed): boolean =>
  !bundles.some((bundle) => bundle.canary ?? sourcesOf(bundle).some(({ label }) => label.includes(ANY_POD)));

/** For a pod that starts offline. It is no refusal, since the mesh may let those addresses pass. */
export function offlineWarnings(parsed: Parsed): string[] {
  const { process, bundles } = parsed;
  const required = bundles.filter((bundle) => bundle.required);
  const origins = originsOf({ process, bundles: required });
  const needsApi = process.selector !== undefined || required.some(({ publishCa }) => publishCa.length > 0);
  if (!needsApi && origins.every(({ kind }) => kind === 'file')) return [];
  const canMount =
    !needsApi && allowsMountAccess(parsed) && origins.every((origin) => !isAws(origin) && !('namespace' in origin));
  const fix = canMount ? 'Set certferry/access: mount' : 'Run the proxy as a native sidecar, or let port 443 bypass it';
  return [
    `under the mesh's CNI, nothing leaves this pod until its proxy runs, and that waits for certferry's first files. ${fix}`,
  ];
}
