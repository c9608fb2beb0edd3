// `certferry check`: tries everything that a bundle needs, and changes nothing.
import type { X509Certificate } from 'node:crypto';
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { DiscoveryOptions } from '../../config/discovery-options.ts';
import type { Options } from '../../config/options.ts';
import { sourcesOf, type BundleSpec, type Reference, type Role } from '../../config/spec.ts';
import { withDeadline } from '../../lib/clock.ts';
import { type Finding } from '../../lib/data.ts';
import { Fault, explain } from '../../lib/errors.ts';
import type { Environment } from '../../lib/runtime.ts';
import { EMPTY_VOLUME, type OtherCas, type Plan, type VolumeContents } from '../bundle/plan-types.ts';
import { planBundle } from '../bundle/plan.ts';
import { specsIn } from '../config-file.ts';
import type { Dependencies } from '../reconcile/dependencies.ts';
import { contentsOf, fileNamesOf } from '../reconcile/volume-contents.ts';
import { SourceRegistry, readingsOf } from '../sources/registry.ts';
import { versionOf, type WatchedSource } from '../sources/watcher.ts';
import { autoOutsidePod } from '../verify/pod-listeners.ts';
import { PodVerifier, isVerified, type NamedBundle } from '../verify/pod-verifier.ts';
import { describeSighting, problemsIn } from '../verify/verification.ts';
import { Volume } from '../volume/volume.ts';
import { showAppSettings } from './bundle-reports.ts';
import { checkFolder, checkKeyAccess, lacksVolume } from './key-access.ts';

export interface BundleFinding extends Finding {
  /** Null for what concerns the whole process. */
  readonly bundle: string | null;
}

const finding = (result: Finding['result'], check: string, detail: string): Finding => ({ result, check, detail });

const BEHIND: readonly Reason[] = ['OtherLeafServed', 'OtherChainServed', 'ListenerNotReloaded', 'OldCasAccepted'];

class Checker {
  readonly #options: Options;
  readonly #dependencies: Dependencies;
  readonly #environment: Environment;
  readonly #sources: SourceRegistry;
  readonly #deadline: number;
  readonly #verifier: PodVerifier;
  /** The CAs that each named bundle would hold now. */
  readonly #plannedCas = new Map<string, readonly X509Certificate[]>();
  #named: readonly NamedBundle[] = [];

  constructor(options: Options, dependencies: Dependencies, environment: Environment) {
    this.#options = options;
    this.#dependencies = dependencies;
    this.#environment = environment;
    this.#sources = new SourceRegistry(dependencies.openSource, dependencies);
    this.#deadline = dependencies.clock.elapsed() + options.timeout;
    this.#verifier = new PodVerifier(dependencies, () => this.#named, false);
  }

  async source(reference: Reference, role: Role): Promise<{ watcher: WatchedSource; findings: Finding[] }> {
    let onAnswer = (): void => undefined;
    const answered = new Promise<void>((resolve) => (onAnswer = resolve));
    const { watcher } = this.#sources.subscribe(reference, role, onAnswer);
    if (watcher.reading ?? watcher.failure) onAnswer();
    const [access, content] = await Promise.all([
      this.#try('access', (signal) => watcher.check(signal)),
      this.#try('source', async () => {
        await answered;
        if (!watcher.reading) throw new Fault('failed', watcher.failure?.message ?? '');
        const version = versionOf(watcher.reading);
        const detail = version ? `has version ${version}` : 'does not exist';
        return [finding(version ? 'ok' : 'warn', 'source', `${watcher.label} ${detail}`)];
      }),
    ]);
    return { watcher, findings: [...access, ...content] };
  }

  /** A bundle is judged with the leaves and CAs of the pod's other bundles. */
  async meetBundles(specs: readonly BundleSpec[]): Promise<void> {
    if (specs.length < 2) return;
    this.#named = specs.map((spec) => ({ spec, contents: this.#contentsIn(spec) }));
    const planAlone = async (spec: BundleSpec): Promise<void> => {
      const sources = await Promise.all(sourcesOf(spec).map((reference) => this.source(reference, spec)));
      const plan = await this.#plan(
        spec,
        sources.map(({ watcher }) => watcher),
      );
      const isAccepted = plan?.verdict === 'accepted';
      this.#plannedCas.set(spec.name, isAccepted ? (plan.certificates?.cas ?? []) : this.#contentsIn(spec).cas());
    };
    await Promise.all(specs.flatMap((spec) => [planAlone(spec), this.#try('verify', () => this.#served(spec))]));
  }

  async bundle(spec: BundleSpec): Promise<Finding[]> {
    const parts = await Promise.all([
      this.#content(spec),
      this.#try('publish', (signal) => this.#targets(spec, signal)),
      this.#try('canary', (signal) => this.#lease(spec, signal)),
      this.#surroundings(spec),
      this.#try('key', () => Promise.resolve(checkKeyAccess(spec, this.#contentsIn(spec).leaves()))),
      this.#try('verify', () => this.#served(spec)),
    ]);
    return parts.flat();
  }

  /** What all discovered bundles share is tried once. */
  async discovery(options: DiscoveryOptions, named: readonly BundleSpec[]): Promise<BundleFinding[]> {
    const { dir, resyncInterval } = this.#options;
    const { listOnce } = await import('../discovery/list-once.ts');
    const listed = await listOnce({ ...options, dir, resyncInterval }, named, this.#dependencies, (check, work) =>
      this.#try(check, work),
    );
    const common = { ...options.defaults, name: '', dir, templates: new Map() };
    const shared = await Promise.all(sourcesOf(common).map((reference) => this.source(reference, common)));
    const general = [
      ...listed.findings,
      ...shared.flatMap(({ findings }) => findings),
      ...(await this.#surroundings(common)),
    ];
    const findings: BundleFinding[] = general.map((found) => ({ bundle: null, ...found }));
    for (const { spec, secret } of listed.bundles) {
      const content = await this.#judge(spec, [...shared.map(({ watcher }) => watcher), secret]);
      const hasLeaf = isVerified(spec) && this.#contentsIn(spec).leaves().length > 0;
      const served = hasLeaf ? await this.#try('verify', () => this.#served(spec)) : [];
      findings.push(...[...content, ...served].map((found) => ({ bundle: spec.name, ...found })));
    }
    return findings;
  }

  async #surroundings(spec: BundleSpec): Promise<Finding[]> {
    const { notifiersFor, disk } = this.#dependencies;
    const notifiers = await notifiersFor(spec);
    const skipsFolder = lacksVolume(this.#options.dir, this.#environment.KUBERNETES_SERVICE_HOST !== undefined);
    const app = spec.appSettings ? [finding('ok', 'app', showAppSettings(spec.appSettings))] : [];
    const parts = await Promise.all([
      this.#try('folder', () => Promise.resolve(skipsFolder ? [] : checkFolder(spec, disk))),
      ...notifiers.map((notifier) => this.#try(notifier.kind, (signal) => notifier.check(signal))),
    ]);
    return [...app, ...parts.flat()];
  }

  async #content(spec: BundleSpec): Promise<Finding[]> {
    const sources = await Promise.all(sourcesOf(spec).map((reference) => this.source(reference, spec)));
    const watchers = sources.map(({ watcher }) => watcher);
    return [...sources.flatMap(({ findings }) => findings), ...(await this.#judge(spec, watchers))];
  }

  /** Nothing unless every source has been read. */
  async #plan(spec: BundleSpec, watchers: readonly WatchedSource[], otherCas?: OtherCas): Promise<Plan | undefined> {
    if (watchers.some(({ reading }) => !reading)) return undefined;
    return planBundle(spec, readingsOf(watchers), this.#contentsIn(spec), this.#dependencies.clock.now(), otherCas);
  }

  async #judge(spec: BundleSpec, watchers: readonly WatchedSource[]): Promise<Finding[]> {
    const read = (): X509Certificate[] =>
      [...this.#plannedCas].flatMap(([name, cas]) => (spec.discovered || name === spec.name ? [] : cas));
    const plan = await this.#plan(spec, watchers, { version: 0, read });
    if (!plan) return [];
    const verdict =
      plan.verdict === 'refused'
        ? { ...finding('fail', 'content', plan.message), reason: plan.reason }
        : finding('ok', 'content', `gives ${plan.files.map(({ name }) => name).join(', ') || 'no files'}`);
    return [
      verdict,
      ...plan.warnings.map(({ reason, message }) => ({ ...finding('warn', 'content', message), reason })),
    ];
  }

  /** So that the verdict is the running sidecar's. */
  #contentsIn(spec: BundleSpec): VolumeContents {
    const { disk, clock } = this.#dependencies;
    try {
      return contentsOf(new Volume(disk, spec.dir, clock.now(), fileNamesOf(spec)));
    } catch {
      // The check of the folder says why it cannot be read.
      return EMPTY_VOLUME;
    }
  }

  async #lease(spec: BundleSpec, signal: AbortSignal): Promise<Finding[]> {
    if (spec.canary === undefined) return [];
    return (await import('../gates/canary/canary-gate.ts')).checkCanary(spec, this.#environment, signal);
  }

  async #targets(spec: BundleSpec, signal: AbortSignal): Promise<Finding[]> {
    if (spec.publishCa.length === 0) return [];
    const context = {
      ...this.#dependencies,
      environment: this.#environment,
      resyncInterval: this.#options.resyncInterval,
    };
    return (await import('../gates/publish-ca/publisher.ts')).checkTargets(spec, context, signal);
  }

  /** A listener that is only behind is a warning, since the running sidecar may be about to reload it. */
  async #served(spec: BundleSpec): Promise<Finding[]> {
    if (!isVerified(spec)) return [];
    const contents = this.#contentsIn(spec);
    if (contents.files.length === 0) return this.#givenAddresses(spec);
    this.#verifier.record(spec, contents, () => 0);
    const survey = await this.#verifier.survey(spec, { contents, depth: 'thorough' });
    const good = [...survey.leaves, ...survey.caLists].filter(({ result }) => result === 'new');
    return [
      ...good.map((sighting) => finding('ok', 'verify', describeSighting(sighting))),
      ...survey.leaves.flatMap(({ warning }) => (warning ? [finding('warn', 'verify', warning.message)] : [])),
      ...problemsIn(survey, spec).map(({ reason, message }) => ({
        ...finding(BEHIND.includes(reason) ? 'warn' : 'fail', 'verify', message),
        reason,
      })),
    ];
  }

  /** Before the first files there is no leaf to look for, but an address can be wrong already. */
  #givenAddresses(spec: BundleSpec): Promise<Finding[]> {
    const given = this.#verifier.listeners.for(spec).filter(({ isRequired }) => isRequired);
    return Promise.all(
      given.map(async (listener) => {
        const answer = await listener.ask({ serverName: spec.verifyServerName });
        return answer?.reaction
          ? finding('fail', 'verify', `${listener.label}: ${answer.fault.message}. Check VERIFY_ADDRESS`)
          : finding('warn', 'verify', `${listener.label} speaks TLS, and the volume has no leaf yet to compare`);
      }),
    );
  }

  async #try(check: string, work: (signal: AbortSignal) => Promise<Finding[]>): Promise<Finding[]> {
    const { clock } = this.#dependencies;
    try {
      return await withDeadline(clock, Math.max(100, Math.round((this.#deadline - clock.elapsed()) / 100) * 100), work);
    } catch (error) {
      return [finding('fail', check, explain(error))];
    }
  }
}

export async function checkEverything(
  options: Options,
  dependencies: Dependencies,
  environment: Environment,
): Promise<BundleFinding[]> {
  const checker = new Checker(options, dependencies, environment);
  const { bundles, discovery } = options;
  const general: Finding[] = [];
  let specs = bundles.kind === 'fixed' ? [bundles.spec] : bundles.kind === 'inline' ? await bundles.parse() : undefined;
  if (bundles.kind === 'file') {
    const { watcher, findings } = await checker.source(bundles.reference, {});
    general.push(...findings);
    specs = watcher.reading && (await specsIn(bundles, watcher.reading));
  }
  if (specs) {
    const named = `${specs.length} bundle${specs.length === 1 ? '' : 's'}`;
    const detail = !discovery ? named : specs.length > 0 ? `${named} and a selector` : 'a selector';
    general.push(finding('ok', 'settings', `valid, with ${detail}`));
  }
  const wrongAuto = autoOutsidePod(specs ?? [], dependencies);
  if (wrongAuto) throw wrongAuto;
  await checker.meetBundles(specs ?? []);
  const discovered = discovery && specs ? checker.discovery(discovery, specs) : [];
  const perBundle = await Promise.all(
    (specs ?? []).map(async (spec) => (await checker.bundle(spec)).map((found) => ({ bundle: spec.name, ...found }))),
  );
  return [...general.map((found) => ({ bundle: null, ...found })), ...perBundle.flat(), ...(await discovered)];
}
