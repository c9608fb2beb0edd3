// CANARY is refused where replicas cannot agree on a set, or need not.
import type { Given } from './given.ts';
import { sourcesOf, type BundleSettings } from './spec.ts';

const REFERENCE_KEYS = [
  'source',
  'cert',
  'key',
  'ca',
  'variables',
  'expectIssuer',
  'passphraseFrom',
  'keystorePasswordFrom',
];

/** What is wrong with a bundle's CANARY, if anything. `spell` writes a key as the operator would. */
export function canaryMistake(
  settings: BundleSettings,
  given: Given,
  spell: (key: string) => string,
): string | undefined {
  if (settings.canary === undefined) return undefined;
  if (settings.rollout) return `with ${spell('rollout')}, the new pods try a new set. Keep one of the two`;
  const perPod = REFERENCE_KEYS.find((key) => /\{pod\}/i.test(String(given.get(key)?.input)));
  if (perPod) return `with {pod} in ${spell(perPod)}, no pod can try a set for the others. Remove ${spell('canary')}`;
  const file = sourcesOf(settings).find(({ origin }) => origin.kind === 'file');
  if (file) {
    return (
      `${file.label} is a file, whose versions differ from pod to pod, so replicas cannot agree on a set. ` +
      `Read it from Kubernetes or AWS, with watch access and not mount, or remove ${spell('canary')}`
    );
  }
  if (settings.trial === 0) return `the canary gives a new set a trial, so also set ${spell('trial')}, such as 10s`;
  return undefined;
}
