import { Option } from 'commander';
import type { CommandDefinition } from './command.ts';
import { podOptions } from './fleet-command.ts';

const PLACE_FLAGS = ['--namespace', '--all-namespaces', '--context'];

export const scanCommand = (): CommandDefinition => ({
  name: 'scan',
  description: 'Find who serves an old certificate. It needs nothing in the cluster, and writes nothing there.',
  example: 'certferry scan -A',
  options: [
    ...podOptions().filter(({ long = '' }) => PLACE_FLAGS.includes(long)),
    new Option('-l, --selector <selector>', 'Look only at pods, and pod templates, with these labels.'),
    new Option('--expiring <duration>', 'Also call a certificate expiring if it ends within this time.'),
    new Option('--strict', 'Also exit 1 if the state of a workload is unknown.'),
    new Option('--json', 'Print JSON.'),
  ],
  load: () => import('./scan.ts'),
});
