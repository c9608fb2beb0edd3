// The commands, their help, and the parser that chooses one.
import { basename } from 'node:path';
import { Command, CommanderError } from 'commander';
import { version } from '../package.json';
import { quote, wrongSetting } from '../src/lib/errors.ts';
import { printable } from '../src/lib/text-table.ts';
import type { Action, CommandDefinition } from './command.ts';
import { addCompletion } from './completion.ts';
import { fleetCommand } from './fleet-command.ts';
import { injectCommand } from './inject-command.ts';
import { refreshMountsCommand } from './refresh-mounts-command.ts';
import { rotateCaCommand } from './rotate-ca-command.ts';
import { scanCommand } from './scan-command.ts';
import { sidecarCommands } from './sidecar-commands.ts';
import type { Flags } from './start.ts';
import { webhookCommand } from './webhook-command.ts';

const ON_YOUR_MACHINE = 'On your machine:';

const commandGroups = (): Record<string, CommandDefinition[]> => ({
  [ON_YOUR_MACHINE]: [scanCommand(), fleetCommand(), rotateCaCommand(), injectCommand()],
  'In your pod:': sidecarCommands(),
  "In the injector's pods:": [webhookCommand(), refreshMountsCommand()],
});

const FOOTER = `
To see a command's flags and an example: certferry COMMAND --help
To find out who serves an old certificate: certferry scan -A`;

function addCommand(program: Command, { name, description, example, options }: CommandDefinition): Command {
  const command = program.command(name).description(description).addHelpText('after', `\nExample:\n  ${example}`);
  for (const option of options) command.addOption(option);
  // As in kubectl, the flag stands in for the variable.
  if (options.some(({ long }) => long === '--context'))
    command
      .option('--kubeconfig <file>', 'The kubeconfig to use, in place of KUBECONFIG or ~/.kube/config.')
      .on('option:kubeconfig', (file: string) => {
        if (file.trim() === '') throw wrongSetting('--kubeconfig: it is empty; name a file');
        process.env.KUBECONFIG = file;
      });
  return command.allowExcessArguments();
}

/** The arguments with their command spelled out. */
function withCommand(programName: string, args: readonly string[]): readonly string[] {
  // kubectl runs a program of this name to complete a plugin's arguments.
  if (programName === 'kubectl_complete-certferry') return ['complete', '--', ...args];
  const [first = '--help'] = args;
  const isSetting = first.startsWith('-') && !['-h', '--help', '-V', '--version'].includes(first);
  return isSetting ? ['run', ...args] : [first, ...args.slice(1)];
}

/** Gives the command to run, or the parser's own ending once it has printed help or a complaint. */
export function parseCommandLine(onCommand: (name: string) => void): [Action, Flags] | CommanderError {
  const [, path = '', ...args] = process.argv;
  const program = new Command('certferry')
    .description('Keeps the certificates and secrets of Kubernetes pods current, and confirms that they are in use.')
    .version(version)
    .commandsGroup(ON_YOUR_MACHINE)
    .helpCommand(true)
    .addHelpText('after', FOOTER)
    .configureOutput({ outputError: (text, write) => write(text.split('\n').map(printable).join('\n')) })
    .hook('preSubcommand', (_, command) => onCommand(command.name()))
    .exitOverride();
  let chosen: [Action, Flags] | undefined;
  for (const [group, definitions] of Object.entries(commandGroups())) {
    for (const definition of definitions) {
      const command = addCommand(program, definition).helpGroup(group);
      command.action((flags: Flags) => {
        const [stray] = command.args;
        if (stray !== undefined)
          throw wrongSetting(
            `${quote(stray)} is neither a command nor a flag; see certferry ${definition.name} --help`,
          );
        chosen = [definition.load, flags];
      });
    }
  }
  addCompletion(program, ON_YOUR_MACHINE);
  if (basename(path) === 'kubectl-certferry') program.name('kubectl certferry');
  try {
    program.parse(withCommand(basename(path), args), { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError) return error;
    throw error;
  }
  // Completion prints its answer while the arguments are parsed.
  return chosen ?? new CommanderError(0, 'completed', '');
}
