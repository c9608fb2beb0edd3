// `certferry completion SHELL` prints a script, which asks `certferry complete -- WORDS` at each press of the tab key.
import { existsSync, readdirSync } from 'node:fs';
import type { Complete } from '@bomb.sh/tab';
import completeCommander from '@bomb.sh/tab/commander';
import type { Command } from 'commander';

const EXAMPLE = `
Examples:
  source <(certferry completion bash)   # in ~/.bashrc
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

/** Call it once the program has all its other commands. */
export function addCompletion(program: Command, helpGroup: string): void {
  const completions = completeCommander(program, { completionCommandName: 'completion' });
  for (const command of program.commands) {
    if (command.name() === 'completion')
      command.description("Print a shell's completion script.").helpGroup(helpGroup).addHelpText('after', EXAMPLE);
    for (const option of command.options.filter(({ flags }) => /<(file|path)>/.test(flags))) {
      const completion = completions.commands.get(command.name())?.options.get(option.name());
      if (completion) completion.handler = offerFiles;
    }
  }
}
