// `?path`, for every kind of source: the fields of a JSON object somewhere inside what the source read.
import { isUtf8 } from 'node:buffer';
import { statSync } from 'node:fs';
import type { Origin, Pointer } from '../../../config/spec.ts';
import type { Fields, Reading } from '../../../lib/data.ts';
import { Fault, quote } from '../../../lib/errors.ts';
import { enforce } from '../../../lib/limits.ts';
import type { Observer, Source } from '../source.ts';
import { brokenJson, isJson, likelyMistake, membersOf, readingOfMembers, type Members } from './fields.ts';

const refuse = (message: string): Fault => new Fault('refused', message);

const plain = (fields: Fields): Members => ({ fields, nullFields: [] });

function membersAt(place: string, value: Buffer, mayBeList: boolean): Members {
  if (!isUtf8(value)) throw refuse(`${place} is not UTF-8 text, so ?path cannot look into it`);
  const text = value.toString().trim();
  if ((text.startsWith('{') || (mayBeList && text.startsWith('['))) && isJson(text)) return membersOf(text);
  const cause = brokenJson(text) ?? likelyMistake(text) ?? 'to take a single value, end ?path before it and add #FIELD';
  throw refuse(`${place} is not a JSON object: ${cause}`);
}

/** Gives nothing if an optional pointer leads nowhere. With `isOneValue`, the pointer starts inside the only field. */
function follow(stored: Fields, pointer: Pointer, isOneValue: boolean, raw: boolean): Members | undefined {
  const { keys, optional } = pointer;
  enforce('nesting', keys.length);
  if (raw && keys.length === 0) return plain(stored);
  const [only] = stored.values();
  let place = isOneValue ? 'the value' : 'the source';
  let members = isOneValue && only ? membersAt(place, only, keys.length > 0) : plain(stored);
  for (const [index, key] of keys.entries()) {
    const { fields, nullFields } = members;
    const value = fields.get(key);
    if (nullFields.includes(key) && !optional)
      throw refuse(`${place} has null for the key ${quote(key)}. Store its value`);
    if (!value && optional) return undefined;
    if (!value) {
      const names = [...fields.keys()].slice(0, 20).map(quote).join(', ') || 'none';
      const hint = !isOneValue && index === 0 ? ". Here ?path starts with a field's name" : '';
      throw refuse(`${place} has no key ${quote(key)}. It has ${names}${hint}`);
    }
    const isLast = index === keys.length - 1;
    if (isLast && raw) return plain(new Map([[key, value]]));
    place = `the value of ${quote(key)}`;
    members = membersAt(place, value, !isLast);
  }
  return members;
}

/** An AWS value and a file are one value. A Secret, a ConfigMap and a folder are fields already. */
function holdsOneValue(origin: Origin): boolean {
  if (origin.kind !== 'file') return origin.kind === 'aws';
  return statSync(origin.path, { throwIfNoEntry: false })?.isDirectory() !== true;
}

export function readingAt(pointer: Pointer, origin: Origin, reading: Reading): Reading {
  if (reading.state !== 'present') return reading;
  let found: Members | undefined;
  const narrowed = readingOfMembers(reading.version, () => {
    found = follow(reading.fields, pointer, holdsOneValue(origin), origin.raw === true);
    return found ?? plain(new Map());
  });
  if (narrowed.state !== 'present') return narrowed;
  const { replicated } = reading;
  return found ? { ...narrowed, ...(replicated && { replicated }) } : { state: 'absent' };
}

export function withPointer(source: Source, pointer: Pointer, origin: Origin): Source {
  const narrowing = (observer: Observer): Observer => ({
    ...observer,
    read: (reading, ...when) => observer.read(readingAt(pointer, origin, reading), ...when),
  });
  return {
    round: (observer, interrupt) => source.round(narrowing(observer), interrupt),
    check: (signal) => source.check(signal),
    close: () => source.close?.(),
  };
}
