// `certferry completion SHELL` prints a script, which asks `certferry complete -- WORDS` at each press of the tab key.
import { existsSync, readdirSync } from 'node:fs';
import type { Complete } from '@bomb.sh/tab';
import completeCommander from '@bomb.sh/tab/commander';
import type { Command } from 'commander';
import { APP_NAMES } from '../src/apps/known-servers.ts';

const EXAMPLE = `
Examples:
  source <(certferry completion bash)   # in ~/.bashrc; it needs the package bash-completion
  source <(certferry completion zsh)    # in ~/.zshrc
  certferry completion fish > ~/.config/fish/completions/certferry.fish`;

/** The library turns the shell's own completion of file names off, and keeps those offered here that fit the word. */
function offerFiles(offer: Complete): void {
  const word = (process.argv.at(-1) ?? '').replace(/^--[\w-]+=/, '');
  const folder = word.slice(0, word.lastIndexOf('/') + 1);
  if (!existsSync(folder || '.')) return;
  for (const entry of readdirSync(folder || '.', { withFileTypes: true }))
    offer(`${folder}${entry.name}${entry.isDirectory() ? '/' : ''}`, '');
}

const offerApps = (offer: Complete): void => APP_NAMES.forEach((name) => offer(name, ''));

/** Call it once the program has all its other commands. */
export function addCompletion(program: Command, helpGroup: string): void {
  const completions = completeCommander(program, { completionCommandName: 'completion' });
  for (const command of program.commands) {
    if (command.name() === 'completion')
      command.description("Print a shell's completion script.").helpGroup(helpGroup).addHelpText('after', EXAMPLE);
    for (const option of command.options) {
      const completion = completions.commands.get(command.name())?.options.get(option.name());
      if (completion && /<(file|path)>/.test(option.flags)) completion.handler = offerFiles;
      if (completion && option.long === '--app') completion.handler = offerApps;
    }
  }
}
