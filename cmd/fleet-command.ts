import { Option } from 'commander';
import type { CommandDefinition } from './command.ts';

export const repeatable = (flags: string, help: string): Option =>
  new Option(flags, help).argParser((text, earlier?: string[]) => [...(earlier ?? []), text]);

/** The flags that choose pods. */
export function podOptions(): Option[] {
  return [
    new Option('-l, --selector <selector>', 'The label selector of the pods. Unset, all that have a sidecar.'),
    repeatable('-n, --namespace <namespace>', "Their namespace; repeat it for more. Unset, it is the context's."),
    new Option('-A, --all-namespaces', 'Look in every namespace.'),
    repeatable('--context <context>', 'The kubeconfig context to use; repeat it for more clusters.'),
    repeatable(
      '--uses <reference>',
      'Only the pods that use this Secret, ConfigMap or AWS value. Ask that each has its present version.',
    ),
    new Option('--bundle <name>', 'Look at this bundle only.'),
  ];
}

/** The flags that decide what passes. */
export const gateOptions = (): Option[] => [
  new Option('--allow-unverified', 'Pass a container that has the files, though nothing shows that it uses them.'),
  new Option('--strict', 'Count a pod as behind if it has a warning about its present files.'),
];

function fleetOptions(): Option[] {
  return [
    ...podOptions(),
    ...gateOptions(),
    new Option('--force', 'End the holds of failed trials and of gates, so that the newest set goes in.'),
    new Option('--refresh', 'Make each pod read its sources again, without waiting.'),
    new Option('--wait', 'Make each pod read its sources again, and wait until every container uses them.'),
    new Option('--timeout <duration>', 'How long to wait.').default('5m'),
    repeatable('--serves <file>', 'Ask for the leaf in this file.'),
    repeatable('--issued-by <file>', 'Ask for a leaf that descends from a CA in this file.'),
    repeatable('--trusts <file>', 'Ask that every CA in this file is trusted.'),
    repeatable('--distrusts <file>', 'Ask that no CA in this file is trusted.'),
    repeatable('--source-version <reference=version>', 'Ask for files made from this version of a source.'),
    new Option('--certificates', 'Print a row for each certificate, the soonest expiry first.'),
    new Option('--expiring <duration>', 'Print only the certificates that end within this time, and fail if any do.'),
    new Option('--full', 'Print a row for every pod, however many there are.'),
  ];
}

export const fleetCommand = (): CommandDefinition => ({
  name: 'fleet',
  description: 'Show the pods of many clusters, or wait until all have taken a change.',
  example: 'certferry fleet --uses secret://web-tls --wait',
  options: [new Option('--json', 'Print JSON.'), ...fleetOptions()],
  load: () => import('./fleet.ts'),
});
