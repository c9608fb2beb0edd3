import type { Environment } from '../lib/runtime.ts';
import { describeApp, withAppDefaults } from './app-defaults.ts';
import { canaryMistake } from './canary-settings.ts';
import { parseTable, wrongAt, type Given } from './given.ts';
import { withPodName } from './pod-name.ts';
import { BUNDLE_SETTINGS } from './settings.ts';
import {
  ROLLOUT_ANNOTATION,
  ROLLOUT_VARIABLE,
  type BundleSettings,
  type BundleSpec,
  type VerifyTargets,
  addressesToVerify,
} from './spec.ts';

type Key = keyof BundleSettings;

/** Settings that would silently do nothing without one of their companions. */
const COMPANIONS: readonly (readonly [Key, readonly Key[]])[] = [
  ['externalId', ['roleArn']],
  ['expectNames', ['cert', 'source']],
  ['expectIssuer', ['cert', 'source']],
  ['expectUsage', ['cert', 'source']],
  ['verifyServerName', ['verifyAddress']],
  ['healthHeaders', ['healthUrl']],
];

/** Parses the settings that are defaults for several bundles, which need not fit together by themselves. */
export function parseDefaults(given: Given, environment: Environment): BundleSettings {
  return parseValues(withAppDefaults(given), environment);
}

function parseValues(given: Given, environment: Environment): BundleSettings {
  const settings = parseTable(BUNDLE_SETTINGS, withPodName(given, environment));
  const targets = settings.verifyAddress as unknown as VerifyTargets;
  const verifyAddress = targets === 'auto' ? undefined : targets[0];
  return { ...settings, verifyAddress, ...((targets === 'auto' || targets.length > 1) && { verifyTargets: targets }) };
}

/** Parses one bundle's settings and checks that they fit together. `spell` writes a key as the operator would. */
export function parseBundle(
  place: string,
  written: Given,
  spell: (key: string) => string,
  environment: Environment,
): BundleSettings & Pick<BundleSpec, 'appSettings'> {
  const given = withAppDefaults(written);
  const settings = parseValues(given, environment);
  const isSet = (key: Key): boolean =>
    [(key === 'verifyAddress' ? addressesToVerify(settings) : settings[key]) ?? []].flat().length > 0;
  const wrong = (key: Key, problem: string): Error => wrongAt(given.get(key)?.place ?? place, problem);

  for (const [key, companions] of COMPANIONS) {
    if (isSet(key) && !companions.some(isSet)) throw wrong(key, `also set ${companions.map(spell).join(' or ')}`);
  }
  if (!(['source', 'cert', 'key', 'ca', 'variables', 'watchVariables'] as const).some(isSet)) {
    throw wrongAt(place, `there is nothing to fetch; set ${spell('source')}, ${spell('cert')} or ${spell('ca')}`);
  }
  if (isSet('process') && isSet('pidFile')) throw wrong('pidFile', `${spell('process')} is set too; keep one of them`);
  const mistake = canaryMistake(settings, given, spell);
  if (mistake) throw wrong('canary', mistake);
  if (isSet('rollout') && environment[ROLLOUT_VARIABLE] === undefined) {
    throw wrong(
      'rollout',
      `add the variable ${ROLLOUT_VARIABLE} to this container, with valueFrom.fieldRef.fieldPath ` +
        `metadata.annotations['${ROLLOUT_ANNOTATION}'], so that the pod knows which template it came from`,
    );
  }
  // With ROLLOUT, the new pods are the trial.
  if (settings.trial > 0 && !isSet('verifyAddress') && !isSet('healthUrl') && !isSet('rollout')) {
    const judges = `${spell('verifyAddress')} or ${spell('healthUrl')}`;
    throw wrong('trial', `a trial needs something to judge it by; also set ${judges}`);
  }
  return settings.app ? { ...settings, appSettings: describeApp(given, settings) } : settings;
}
