// Presses the tab key in real shells.
import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { PROGRAM } from '../support/build.ts';
import { launch } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

const SHELLS = {
  'bash --norc': 'source /usr/share/bash-completion/bash_completion; source <(certferry completion bash)',
  'zsh -f': 'autoload -U compinit; compinit -u; source <(certferry completion zsh)',
  'fish --no-config': 'certferry completion fish | source',
};

describe.each(Object.entries(SHELLS))('%s', (shell, setUp) => {
  it('completes a command, a flag and a file', async () => {
    const stage = scene();
    fs.symlinkSync(PROGRAM, stage.path('certferry'));
    fs.writeFileSync(stage.path('renewed.crt'), '');
    const env = { PATH: `${stage.path()}:${process.env.PATH}`, HOME: stage.path(), TERM: 'vt100' };
    const terminal = launch('script', ['-qc', shell, '/dev/null'], { env, cwd: stage.path() });
    stage.after(() => terminal.stop('SIGKILL'));

    terminal.child.stdin.write(`${setUp}; echo ready-$HOME\n`);
    await expect.poll(() => terminal.stdout).toContain(`ready-${stage.path()}`);
    // Ctrl-A goes back to the start of the line, so that the shell echoes what it made of it.
    terminal.child.stdin.write('certferry flee\t--serve\trenew\t > line\x01echo \n');
    await expect.poll(() => fs.readFileSync(stage.path('line'), 'utf8')).toBe('certferry fleet --serves renewed.crt\n');
  });
});
