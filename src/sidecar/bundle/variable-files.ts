// The files behind an application's environment variables.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import type { Reference } from '../../config/spec.ts';
import {
  VARIABLES_FILE,
  WATCHED_FILE,
  watchedDigest,
  type FedVariable,
  type VariableSettings,
} from '../../config/variables.ts';
import type { Fields, OutputFile } from '../../lib/data.ts';
import { decoded, refuse, refusedIn, showNames, storedFields, type Readings } from './inputs.ts';

/** Only certferry and the kubelet, which is root, read these files. */
const MODE = 0o600;
/** The kubelet gives up on a line of 64 KiB, which is also the size that Kubernetes allows for the whole file. */
const MOST_BYTES = 65_535;

/** The kubelet reads NAME='value' line by line, with no escapes. */
function problemWith(bytes: Buffer, optional: boolean): string | undefined {
  if (!isUtf8(bytes) || bytes.includes(0)) return 'is binary. Store it as base64';
  if (bytes.includes("'")) return "holds a single quote, which the kubelet's env file cannot. Store one without";
  if (bytes.includes('\r\n')) return 'has CRLF line ends, which the kubelet would change. Store it with LF';
  if (bytes.length === 0 && !optional)
    return 'is empty, which the kubelet takes for missing. Store one, or add ?optional';
  return undefined;
}

function lineFor({ name, reference }: FedVariable, readings: Readings): Buffer {
  const fields = storedFields(reference, readings);
  if (fields.length > 1) {
    const names = showNames(fields.map((field) => field.name));
    throw refuse(`${reference.label} has the fields ${names}. Pick one with #FIELD`, 'FieldAmbiguous');
  }
  if (!fields[0]) return Buffer.alloc(0);
  const { bytes } = decoded(fields[0]);
  const problem = problemWith(bytes, reference.optional);
  if (problem) throw refuse(`its value in ${reference.label} ${problem}`, 'VariableUnusable');
  return Buffer.concat([Buffer.from(`${name}='`), bytes, Buffer.from("'\n")]);
}

function envFile(variables: readonly FedVariable[], readings: Readings): Buffer {
  const lines = variables.map((variable) => {
    try {
      return { name: variable.name, bytes: lineFor(variable, readings) };
    } catch (error) {
      throw refusedIn(`the variable ${variable.name}`, error);
    }
  });
  if (lines.reduce((total, { bytes }) => total + bytes.length, 0) > MOST_BYTES) {
    const longest = lines.reduce((most, line) => (line.bytes.length > most.bytes.length ? line : most));
    throw refuse(
      `the variable ${longest.name}: its value takes the kubelet's env file past ${MOST_BYTES} bytes. Give it as a file`,
      'VariableUnusable',
    );
  }
  return Buffer.concat(lines.map(({ bytes }) => bytes));
}

/** It refuses what the kubelet would, so that no restart leads to a container that cannot start. */
function watchedFields(reference: Reference, readings: Readings): Fields {
  const reading = readings.get(reference.label);
  // `envFrom` takes a source with no keys. Mounted, such a source is an empty folder, which reads as absent.
  const hasNoKeys =
    reading?.state === 'present'
      ? reading.fields.size === 0
      : reading?.state === 'absent' && reference.origin.kind === 'file';
  if (hasNoKeys && reference.field === undefined) return new Map();
  return new Map(storedFields(reference, readings).map(({ name, bytes }) => [name, bytes]));
}

export function variableFiles({ variables, watchVariables }: VariableSettings, readings: Readings): OutputFile[] {
  const files: OutputFile[] = [];
  if (variables.length > 0) files.push({ name: VARIABLES_FILE, mode: MODE, bytes: envFile(variables, readings) });
  if (watchVariables.length > 0) {
    const bytes = watchedDigest(createHash, watchVariables, (reference) => watchedFields(reference, readings));
    files.push({ name: WATCHED_FILE, mode: MODE, bytes });
  }
  return files;
}
