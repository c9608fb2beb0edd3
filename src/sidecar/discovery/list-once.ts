// `certferry check` with SELECTOR: one list of each namespace, under the sidecar's own rules.
import type { BundleSpec } from '../../config/spec.ts';
import type { Finding } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import type { Dependencies } from '../reconcile/dependencies.ts';
import { versionOf, type WatchedSource } from '../sources/watcher.ts';
import { Quota, problemsOf } from './quota.ts';
import { adoptFolders, openScopes, specFor, type DiscoverySettings, type Scope } from './scope.ts';

type Attempt = (check: string, work: (signal: AbortSignal) => Promise<Finding[]>) => Promise<Finding[]>;

export interface Listed {
  readonly findings: readonly Finding[];
  readonly bundles: readonly { readonly spec: BundleSpec; readonly secret: WatchedSource }[];
}

function outcomeOf({ watcher, hasListed, secrets, skipped }: Scope, selector: string): Finding {
  if (!hasListed) throw new Fault('failed', watcher.failure?.message ?? '');
  const count = [...secrets.values()].filter(({ reading }) => versionOf(reading)).length + skipped.size;
  const detail = `${selector} matches ${count || 'none'} of ${watcher.label}`;
  return { result: count > 0 ? 'ok' : 'warn', check: 'discovery', detail };
}

export async function listOnce(
  settings: DiscoverySettings,
  named: readonly BundleSpec[],
  dependencies: Dependencies,
  attempt: Attempt,
): Promise<Listed> {
  const reserved = new Set(named.map(({ name }) => name));
  const isReserved = (name: string): boolean => reserved.has(name);
  const quota = Object.assign(new Quota(() => true), { reserved: reserved.size });
  const onAnswer = new Map<Scope, () => void>();
  const ignore = (): void => undefined;
  const hooks = { isReserved, onAdded: ignore, onRemoved: ignore, onSkipped: ignore };
  const scopes = openScopes(settings, dependencies, quota, { ...hooks, onState: (scope) => onAnswer.get(scope)?.() });
  adoptFolders(scopes, dependencies.disk, settings.dir, isReserved);

  const answers = await Promise.all(
    scopes.flatMap((scope) => [
      attempt('access', (signal) => scope.watcher.check(signal)),
      attempt('discovery', async () => {
        await new Promise<void>((resolve) => onAnswer.set(scope, resolve));
        return [outcomeOf(scope, settings.selector)];
      }),
    ]),
  );
  for (const scope of scopes) scope.stop();
  const skipped = problemsOf(scopes.flatMap((scope) => [...scope.skipped]));
  return {
    findings: [
      ...(settings.unused ? [{ result: 'warn', check: 'settings', detail: settings.unused } as const] : []),
      ...answers.flat(),
      ...skipped.map(
        ({ reason, message }) => ({ result: 'fail', check: 'discovery', detail: message, reason }) as const,
      ),
    ],
    bundles: scopes
      .flatMap(({ secrets }) => [...secrets.values()])
      .map((secret) => ({ spec: specFor(secret, settings), secret })),
  };
}
