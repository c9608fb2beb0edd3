import { createReadStream } from 'node:fs';
import { filterManifests, type Input } from '../src/inject/manifests/filter.ts';
import type { FilterOptions } from '../src/inject/manifests/inject-workload.ts';
import { decode } from '../src/inject/manifests/read-manifests.ts';
import { IMAGE_NAME } from '../src/inject/pod-spec.ts';
import { codeOf, explain, quote, wrongSetting } from '../src/lib/errors.ts';
import { LIMITS } from '../src/lib/limits.ts';
import type { Flags } from './start.ts';

interface InjectFlags {
  readonly image: string;
  readonly imagePullPolicy?: string;
  readonly filename?: readonly string[];
  readonly namespace?: string;
  readonly grant?: boolean;
}

const READ_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder. Give each file with its own -f',
  EACCES: 'permission is denied',
};

function optionsOf({ image, imagePullPolicy, namespace, grant = false }: InjectFlags): FilterOptions {
  if (!IMAGE_NAME.test(image.trim()))
    throw wrongSetting(
      `--image: ${quote(image)} is not an image; write one such as registry.example.com/certferry:0.4.0`,
    );
  if (namespace !== undefined && !/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(namespace.trim()))
    throw wrongSetting(
      `--namespace: ${quote(namespace)} cannot be a namespace; use lower-case letters, digits and "-"`,
    );
  return { image: image.trim(), imagePullPolicy, namespace: namespace?.trim(), grant };
}

async function readManifests(files: readonly string[]): Promise<Input[]> {
  const { most, of } = LIMITS.manifestBytes;
  const inputs: Input[] = [];
  let size = 0;
  for (const file of files) {
    if (file === '-' && process.stdin.isTTY) throw wrongSetting('pipe manifests to inject, or name a file with -f');
    const chunks: Buffer[] = [];
    try {
      for await (const chunk of (file === '-' ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
        if ((size += chunk.length) > most) throw wrongSetting(`over the limit of ${most} ${of}. Inject them in parts`);
        chunks.push(chunk);
      }
      inputs.push({ text: decode(Buffer.concat(chunks)), file: file === '-' ? undefined : file });
    } catch (error) {
      const cause = READ_FAILURES[codeOf(error) ?? ''] ?? explain(error);
      throw wrongSetting(`cannot read ${file === '-' ? 'standard input' : quote(file)}: ${cause}`);
    }
  }
  return inputs;
}

export async function main(flags: Flags): Promise<number> {
  const given = flags as unknown as InjectFlags;
  const options = optionsOf(given);
  const { text, warnings } = filterManifests(await readManifests(given.filename ?? ['-']), options);
  for (const warning of warnings) process.stderr.write(`certferry: warning: ${warning}\n`);
  process.stdout.write(text);
  return 0;
}
