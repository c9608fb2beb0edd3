import fs from 'node:fs';
import { expect, it } from 'vitest';
import { PROGRAM } from '../support/build.ts';
import { NODE } from '../support/image.ts';
import { launch, output } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

const certferry = (...args) => output(NODE, [PROGRAM, ...args], { env: {} });

it('groups its commands, and gives each an example that it can parse', async () => {
  const help = await certferry('--help');
  expect(help).toMatch(/On your machine:[^]*fleet[^]*In your pod:[^]*init/);
  const names = help.match(/(?<=^ {2})[a-z-]+(?= \[options\])/gm);
  expect(await certferry('help', 'scan')).toBe(await certferry('scan', '--help'));
  expect(await certferry('complete', '--', 'check', '--app', 'ngi')).toMatch(/^nginx\t/);
  expect(names).toEqual(expect.arrayContaining(['fleet', 'run', 'webhook']));
  for (const name of names) {
    const page = await certferry(name, '--help');
    const [example] = new RegExp(`(?<=Example:\\n.*certferry ${name})( [^|\\n]*|$)`, 'm').exec(page);
    for (const flag of example.match(/(?<= )--?[\w-]+/g) ?? [])
      expect(page).toMatch(new RegExp(`^ {2}(-\\w, )?${flag}\\b`, 'm'));
  }
});

it('suggests the command that was mistyped, and lets nothing steer the terminal', async () => {
  const stage = scene();
  expect(await stage.once('flet')).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean fleet?') });
  expect((await stage.once('\x1b[2J')).stderr).toContain("unknown command '?[2J'");
});

it('prints help for its bare name at a terminal, but not in a container or with settings', async () => {
  const atTerminal = (env) => launch('script', ['-qec', `'${NODE}' '${PROGRAM}'`, '/dev/null'], { env });
  const bare = atTerminal({});
  expect([await bare.exited, bare.stdout]).toEqual([0, expect.stringContaining('On your machine:')]);
  const withSetting = atTerminal({ CERTFERRY_APP: 'nginx' });
  expect([await withSetting.exited, withSetting.stdout]).toEqual([2, expect.stringContaining('nothing to fetch')]);
  await expect(certferry()).rejects.toThrow(/ended with 2:.*nothing to fetch/s);
});

it('takes --kubeconfig as kubectl does', async () => {
  const { stderr } = await scene().once('fleet', { args: ['--kubeconfig', '/no/such/kubeconfig'] });
  expect(stderr).toContain('/no/such/kubeconfig');
});

it('is a kubectl plugin, with completion', async () => {
  const stage = scene();
  const runAs = (name, ...args) => {
    fs.symlinkSync(PROGRAM, stage.path(name));
    return output(NODE, [stage.path(name), ...args], { env: {} });
  };
  expect(await runAs('kubectl-certferry', 'fleet', '--help')).toContain('Usage: kubectl certferry fleet');
  expect(await runAs('kubectl_complete-certferry', 'fleet', '--wa')).toMatch(/^--wait\t.*\n:4\n$/);
});
