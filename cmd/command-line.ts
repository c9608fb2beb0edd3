import { Command, CommanderError, Option } from 'commander';
import { version } from '../package.json';
import { SETTINGS, flagOf, variableOf } from '../src/config/settings.ts';
import { quote, wrongSetting } from '../src/lib/errors.ts';
import type { Action, CommandDefinition } from './command.ts';
import { fleetCommand } from './fleet-command.ts';
import { injectCommand } from './inject-command.ts';
import { rotateCaCommand } from './rotate-ca-command.ts';
import type { Flags } from './start.ts';
import { webhookCommand } from './webhook-command.ts';

function settingOptions(keys: readonly string[]): Option[] {
  return Object.entries(SETTINGS)
    .filter(([key]) => keys.includes(key))
    .map(([key, { kind, help, default: fallback }]) => {
      const value = kind.shape === 'boolean' ? '[boolean]' : `<${kind.hint}>`;
      const option = new Option(
        `${flagOf(key)} ${value}`,
        `${help} (${variableOf(key)}${fallback ? `, default ${fallback}` : ''})`,
      );
      if (kind.shape === 'boolean') return option.preset('true');
      return kind.shape === 'list' ? option.argParser((text, earlier?: string) => `${earlier ?? ''},${text}`) : option;
    });
}

function sidecarCommands(): CommandDefinition[] {
  const all = Object.keys(SETTINGS);
  const json = new Option('--json', 'Print JSON.');
  return [
    {
      name: 'run',
      description: 'Keep the volume current until SIGTERM. This is the default.',
      options: settingOptions(all),
      load: () => import('./run.ts'),
    },
    {
      name: 'init',
      description: 'Write the files once and exit.',
      options: settingOptions(all),
      load: () => import('./init.ts'),
    },
    {
      name: 'check',
      description: 'Try everything, write nothing, and say what to fix.',
      options: [json, ...settingOptions(all)],
      load: () => import('./check.ts'),
    },
    {
      name: 'status',
      description: 'Print what the volume holds.',
      options: [json, ...settingOptions(['dir'])],
      load: () => import('./status.ts'),
    },
  ];
}

/** Gives the command to run, or the parser's own ending once it has printed help or a complaint. */
export function parseCommandLine(onCommand: (name: string) => void): [Action, Flags] | CommanderError {
  const program = new Command('certferry')
    .description('Delivers certificates and secrets to the application in its pod.')
    .version(version)
    .hook('preSubcommand', (_, command) => onCommand(command.name()))
    .exitOverride();
  const commands = [...sidecarCommands(), fleetCommand(), rotateCaCommand(), injectCommand(), webhookCommand()];
  let chosen: [Action, Flags] | undefined;
  for (const { name, description, options, load } of commands) {
    const command = program
      .command(name, { isDefault: name === 'run' })
      .description(description)
      .allowExcessArguments();
    for (const option of options) command.addOption(option);
    command.action((flags: Flags) => {
      const [stray] = command.args;
      if (stray !== undefined)
        throw wrongSetting(`${quote(stray)} is neither a command nor a flag; see certferry --help`);
      chosen = [load, flags];
    });
  }
  program.addHelpText('after', '\nEach setting is a flag and a variable. To list them: certferry run --help');
  try {
    program.parse();
  } catch (error) {
    if (error instanceof CommanderError) return error;
    throw error;
  }
  if (!chosen) throw wrongSetting('name a command; see certferry --help');
  return chosen;
}
