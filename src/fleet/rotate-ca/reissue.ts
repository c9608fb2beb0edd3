import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Fault } from '../../lib/errors.ts';

/** The command is the operator's own, so a shell reads it. The context's name reaches it only as a variable. */
export async function runReissue(command: string, context: string): Promise<void> {
  const env = { ...process.env, KUBE_CONTEXT: context };
  const child = spawn(command, { shell: true, env, stdio: 'inherit' });
  const [code, signal] = (await once(child, 'exit')) as [number | null, string | null];
  if (code !== 0) throw new Fault('failed', `--reissue ended with ${code ?? signal} for ${context || 'this cluster'}`);
}
