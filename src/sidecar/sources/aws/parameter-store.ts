import { createHash } from 'node:crypto';
import { GetParameterCommand, GetParametersByPathCommand, SSMClient } from '@aws-sdk/client-ssm';
import type { Fields } from '../../../lib/data.ts';
import { Fault, quote } from '../../../lib/errors.ts';
import { LIMITS } from '../../../lib/limits.ts';
import { readingOfValue } from '../json/fields.ts';
import { readingOf } from '../source.ts';
import { failure, garbled, isError } from './aws-errors.ts';
import { absent, type Service } from './service.ts';

export const service: Service<SSMClient> = {
  noun: 'parameter',
  Client: SSMClient,
  actions: 'ssm:GetParameter',
  intervals: 1,

  async read(client, origin) {
    const request = { Name: origin.version ? `${origin.id}:${origin.version}` : origin.id, WithDecryption: true };
    try {
      const { Parameter: parameter = {} } = await client.send(new GetParameterCommand(request));
      const { Name: name, Value: value, Version: version, LastModifiedDate: modified } = parameter;
      if (!name || value === undefined || version === undefined) throw garbled();
      const createdAt = modified?.getTime() ?? 0;
      return {
        reading: readingOfValue(name, String(version), value, origin),
        // A parameter that is deleted and made again counts from 1 again.
        revision: { id: `${version}@${createdAt}`, createdAt },
      };
    } catch (error) {
      if (isError(error, 'ParameterNotFound')) return absent();
      if (isError(error, 'ParameterVersionNotFound')) return absent('has no such version or label. Correct it');
      throw error;
    }
  },

  /** Without a version or a label, a name gives its newest value, so there is no such thing as a rollback. */
  revisionState: (_, { id }) => Promise.resolve(/:[\w.-]+$/.test(id) ? 'unknown' : 'unseen'),
};

/** A page may be empty and still lead to another. */
const MOST_PAGES = LIMITS.fields.most;
const MOST_PASSES = 4;

interface Parameter {
  readonly name: string;
  readonly value: string;
  readonly version: number;
  readonly modifiedAt: number;
}

interface Listing {
  readonly parameters: readonly Parameter[];
  readonly pages: number;
  /** From the parameters' names and versions, and not from their values. */
  readonly id: string;
}

function listingOf(found: ReadonlyMap<string, Parameter>, pages: number): Listing {
  const parameters = [...found.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const versions = parameters.map(({ name, version, modifiedAt }) => [name, version, modifiedAt]);
  return { parameters, pages, id: createHash('sha256').update(JSON.stringify(versions)).digest('hex').slice(0, 16) };
}

/** It stops once there are more than a source may have, which is enough to refuse them. */
async function list(client: SSMClient, path: string): Promise<Listing> {
  const request = { Path: path.replace(/(?<=.)\/$/, ''), Recursive: true, WithDecryption: true };
  const found = new Map<string, Parameter>();
  let token: string | undefined;
  for (let pages = 1; pages <= MOST_PAGES; pages++) {
    const page = await client.send(new GetParametersByPathCommand({ ...request, NextToken: token }));
    if (!page.Parameters) throw garbled();
    for (const { Name: name, Value: value, Version: version, LastModifiedDate: modified } of page.Parameters) {
      if (!name?.startsWith(path) || value === undefined || version === undefined) throw garbled();
      found.set(name, { name, value, version, modifiedAt: modified?.getTime() ?? 0 });
    }
    token = page.NextToken;
    if (!token || found.size > LIMITS.fields.most) return listingOf(found, pages);
  }
  throw failure('AwsRequestRefused', `its list has no end after ${MOST_PAGES} pages. Name a longer path`);
}

/** Pages are no snapshot: an edit between two can mix versions or hide a parameter. So news must be seen twice. */
async function steadyList(client: SSMClient, path: string, knownId: string | undefined): Promise<Listing> {
  let previousId = knownId;
  for (let pass = 0; pass < MOST_PASSES; pass++) {
    const listing = await list(client, path);
    if (listing.pages === 1 || listing.id === previousId || listing.parameters.length > LIMITS.fields.most)
      return listing;
    previousId = listing.id;
  }
  throw failure('AwsRequestRefused', 'its parameters keep changing while their pages are read');
}

function fieldsOf(parameters: readonly Parameter[], path: string): Fields {
  const owners = new Map<string, Parameter>();
  for (const parameter of parameters) {
    const field = parameter.name.slice(path.length).replaceAll('/', '_');
    const twin = owners.get(field);
    if (twin)
      throw new Fault(
        'refused',
        `${quote(twin.name)} and ${quote(parameter.name)} would both be the field ${quote(field)}. Rename one`,
      );
    owners.set(field, parameter);
  }
  return new Map([...owners].map(([field, { value }]) => [field, Buffer.from(value)]));
}

export const pathService: Service<SSMClient> = {
  noun: 'parameter path',
  Client: SSMClient,
  actions: 'ssm:GetParametersByPath',
  intervals: 1,

  async read(client, { id: path }, last) {
    const { parameters, id } = await steadyList(client, path, last?.revision?.id);
    if (parameters.length === 0) return absent('has no parameters under it. Create one');
    return {
      reading: readingOf(id, () => fieldsOf(parameters, path)),
      revision: { id, createdAt: Math.max(...parameters.map(({ modifiedAt }) => modifiedAt)) },
    };
  },
};
