// One bundle's settings: their values, and whether they fit together.
import type { Environment } from '../lib/runtime.ts';
import { describeApp, withAppDefaults } from './app-defaults.ts';
import { SettingFault, isSetIn, parseTable, usesPodName, withPodName, type Given, type Spelling } from './given.ts';
import { BUNDLE_SETTINGS } from './settings.ts';
import {
  ROLLOUT_ANNOTATION,
  ROLLOUT_VARIABLE,
  keptSecretOf,
  sourcesOf,
  type BundleSettings,
  type BundleSpec,
} from './spec.ts';
import { restartsBySignal } from './variables.ts';

type Key = keyof BundleSettings;

const RESTART_SPLAY = 60_000;

/** The settings of one bundle, as a reader found them. */
export interface WrittenBundle {
  /** The sole bundle has none, and nor have the defaults for several. */
  readonly name?: string;
  readonly given: Given;
  readonly spelling: Spelling;
  /** The keys that it has only from the defaults for all bundles. */
  readonly inherited?: readonly Key[];
  /** The text of each template, by its file's name. */
  readonly templates?: Given;
}

interface Mistake {
  readonly key?: Key;
  readonly problem: string;
}

/** What the checks look at. `nameOf` writes a key as this bundle's user does. */
interface Subject extends Spelling {
  readonly settings: BundleSettings;
  readonly given: Given;
  readonly inherited: readonly Key[];
  readonly environment: Environment;
  readonly isSet: (key: Key) => boolean;
}

/** Settings that would silently do nothing without one of the others. */
const DEPENDENT: readonly (readonly [Key, readonly Key[]])[] = [
  ['externalId', ['roleArn']],
  ['expectNames', ['cert', 'source']],
  ['expectIssuer', ['cert', 'source']],
  ['expectUsage', ['cert', 'source']],
  ['verifyServerName', ['verifyAddress']],
  ['healthHeaders', ['healthUrl']],
];

/** As defaults, these apply only to the bundles that have a leaf. */
const ABOUT_LEAVES: readonly Key[] = ['expectNames', 'expectIssuer', 'expectUsage', 'verifyServerName'];

function settingWithNoEffect({ isSet, inherited, nameOf }: Subject): Mistake | undefined {
  const applies = (key: Key): boolean => isSet(key) && !(ABOUT_LEAVES.includes(key) && inherited.includes(key));
  const [key, needed = []] = DEPENDENT.find(([one, others]) => applies(one) && !others.some(isSet)) ?? [];
  return key && { key, problem: `also set ${needed.map(nameOf).join(' or ')}` };
}

function nothingToFetch({ isSet, nameOf, ownSource }: Subject): Mistake | undefined {
  if ((['source', 'cert', 'key', 'ca', 'variables', 'watchVariables'] as const).some(isSet)) return undefined;
  const ways = [ownSource ?? [], nameOf('source'), nameOf('cert')].flat().join(', ');
  return { problem: `there is nothing to fetch; set ${ways} or ${nameOf('ca')}` };
}

function twoProcesses({ isSet, nameOf }: Subject): Mistake | undefined {
  if (!isSet('process') || !isSet('pidFile')) return undefined;
  return { key: 'pidFile', problem: `${nameOf('process')} is set too; keep one of them` };
}

/** CANARY is refused where replicas cannot agree on a set, or need not. */
function canaryProblem({ settings, given, nameOf }: Subject): string | undefined {
  if (settings.rollout) return `with ${nameOf('rollout')}, the new pods try a new set. Keep one of the two`;
  const [perPod] = [...given].find(([key, { input }]) => key !== 'expectNames' && usesPodName(key, input)) ?? [];
  if (perPod) return `with {pod} in ${nameOf(perPod)}, no pod can try a set for the others. Remove ${nameOf('canary')}`;
  const file = sourcesOf(settings).find(({ origin }) => origin.kind === 'file');
  if (file) {
    return (
      `${file.label} is a file, whose versions differ from pod to pod, so replicas cannot agree on a set. ` +
      `Read it from Kubernetes or AWS, with watch access and not mount, or remove ${nameOf('canary')}`
    );
  }
  const kept = keptSecretOf(settings.canary ?? '');
  if (sourcesOf(settings).some(({ origin }) => origin.kind === 'secret' && !origin.namespace && origin.name === kept))
    return `it keeps the last proven set in the Secret ${kept}, which is also a source. Give it another name`;
  if (settings.trial === 0) return `the canary gives a new set a trial, so also set ${nameOf('trial')}, such as 10s`;
  return undefined;
}

function unusableCanary(subject: Subject): Mistake | undefined {
  const problem = subject.isSet('canary') ? canaryProblem(subject) : undefined;
  return problem === undefined ? undefined : { key: 'canary', problem };
}

function rolloutWithoutVariable({ isSet, environment }: Subject): Mistake | undefined {
  if (!isSet('rollout') || environment[ROLLOUT_VARIABLE] !== undefined) return undefined;
  return {
    key: 'rollout',
    problem:
      `add the variable ${ROLLOUT_VARIABLE} to this container, with valueFrom.fieldRef.fieldPath ` +
      `metadata.annotations['${ROLLOUT_ANNOTATION}'], so that the pod knows which template it came from`,
  };
}

function trialWithoutChecks({ settings, isSet, nameOf }: Subject): Mistake | undefined {
  // With ROLLOUT, the new pods are the trial.
  if (settings.trial === 0 || (['verifyAddress', 'healthUrl', 'rollout'] as const).some(isSet)) return undefined;
  const checks = `${nameOf('verifyAddress')} or ${nameOf('healthUrl')}`;
  return { key: 'trial', problem: `a trial needs something to judge it by; also set ${checks}` };
}

const CHECKS = [
  settingWithNoEffect,
  nothingToFetch,
  twoProcesses,
  unusableCanary,
  rolloutWithoutVariable,
  trialWithoutChecks,
];

/** The values alone. The defaults for several bundles need not fit together by themselves. */
export function parseValues({ name, given }: WrittenBundle, environment: Environment): BundleSettings {
  const settings = parseTable(BUNDLE_SETTINGS, withPodName(withAppDefaults(given), environment, name), name);
  const { splay, keyFormat } = settings;
  return {
    ...settings,
    // Otherwise all replicas would stop in the same second.
    splay: restartsBySignal(settings) && !isSetIn(given, 'splay') ? RESTART_SPLAY : splay,
    keyFormat: settings.adopted && !isSetIn(given, 'keyFormat') ? 'stored' : keyFormat,
  };
}

export function checkBundle(
  { name, given, spelling, inherited = [] }: WrittenBundle,
  settings: BundleSettings,
  environment: Environment,
): void {
  const isSet = (key: Key): boolean => [settings[key] ?? []].flat().length > 0;
  for (const check of CHECKS) {
    const mistake = check({ ...spelling, settings, given, inherited, environment, isSet });
    if (!mistake) continue;
    const place = given.get(mistake.key ?? '')?.place ?? spelling.place;
    throw new SettingFault({ bundle: name, key: mistake.key, place }, mistake.problem);
  }
}

export function parseBundle(
  written: WrittenBundle,
  environment: Environment,
): BundleSettings & Pick<BundleSpec, 'appSettings'> {
  const settings = parseValues(written, environment);
  checkBundle(written, settings, environment);
  return settings.app ? { ...settings, appSettings: describeApp(withAppDefaults(written.given), settings) } : settings;
}

/** A named bundle's own settings, over those that are defaults for all. */
export function withDefaults(own: WrittenBundle, defaults: Given): WrittenBundle {
  const inherited = new Map(defaults);
  // These two name one thing, so either overrides the default of both.
  if (own.given.has('process')) inherited.delete('pidFile');
  if (own.given.has('pidFile')) inherited.delete('process');
  const keys = [...inherited.keys()].filter((key): key is Key => key in BUNDLE_SETTINGS && !own.given.has(key));
  return { ...own, given: new Map([...inherited, ...own.given]), inherited: keys };
}
