import { Option } from 'commander';
import type { CommandDefinition } from './command.ts';
import { gateOptions, podOptions, repeatable } from './fleet-command.ts';

export const rotateCaCommand = (): CommandDefinition => ({
  name: 'rotate-ca',
  description: 'Replace a root CA across clusters: trust both, reissue every leaf, then drop the old one.',
  example: 'certferry rotate-ca -A --from old.crt --to new.crt --trust configmap://roots --dry-run',
  options: [
    new Option('--from <file>', 'The certificate of the old root.').makeOptionMandatory(),
    new Option('--to <file>', 'The certificate of the new root.').makeOptionMandatory(),
    repeatable(
      '--trust <reference>',
      'A ConfigMap or Secret that holds the roots; repeat it for more.',
    ).makeOptionMandatory(),
    new Option('--reissue <command>', 'A shell command that reissues the leaves of the cluster in $KUBE_CONTEXT.'),
    new Option('--pause <duration>', 'How long to rest between two steps.').default('10s'),
    new Option('--timeout <duration>', 'How long to wait for the pods in each step.').default('5m'),
    ...gateOptions(),
    new Option('--dry-run', 'Print the present step and each edit, and change nothing.'),
    ...podOptions(),
  ],
  load: () => import('./rotate-ca.ts'),
});
