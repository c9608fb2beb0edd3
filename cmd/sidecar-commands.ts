import { Option } from 'commander';
import { hasItems } from '../src/config/kinds.ts';
import { SETTINGS, flagOf, variableOf } from '../src/config/settings.ts';
import type { CommandDefinition } from './command.ts';

function settingOptions(keys: readonly string[]): Option[] {
  return Object.entries(SETTINGS)
    .filter(([key]) => keys.includes(key))
    .map(([key, { kind, help, default: fallback, isInternal = false }]) => {
      const value = kind.shape === 'boolean' ? '[boolean]' : `<${kind.hint}>`;
      const option = new Option(
        `${flagOf(key)} ${value}`,
        `${help} (${variableOf(key)}${fallback ? `, default ${fallback}` : ''})`,
      ).hideHelp(isInternal);
      if (kind.shape === 'boolean') return option.preset('true');
      // A line end parts the items of every list, so a repeated flag adds to it.
      return hasItems(kind)
        ? option.argParser((text, earlier?: string) => (earlier ? `${earlier}\n${text}` : text))
        : option;
    });
}

export function sidecarCommands(): CommandDefinition[] {
  const all = Object.keys(SETTINGS);
  const json = new Option('--json', 'Print JSON.');
  return [
    {
      name: 'run',
      description: 'Keep the volume current until SIGTERM. This is the default.',
      example: 'certferry run --source secret://web-tls --app nginx',
      options: settingOptions(all),
      load: () => import('./run.ts'),
    },
    {
      name: 'init',
      description: 'Write the files once and exit.',
      example: 'certferry init --source secret://web-tls --dir ./certs',
      options: settingOptions(all),
      load: () => import('./init.ts'),
    },
    {
      name: 'check',
      description: 'Try everything, write nothing, and say what to fix.',
      example: 'kubectl exec web-0 -c certferry -- certferry check',
      options: [json, ...settingOptions(all)],
      load: () => import('./check.ts'),
    },
    {
      name: 'status',
      description: 'Print what the volume holds.',
      example: 'kubectl exec web-0 -c certferry -- certferry status',
      options: [json, ...settingOptions(['dir'])],
      load: () => import('./status.ts'),
    },
  ];
}
