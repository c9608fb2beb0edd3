// The certificates in the Secrets that pods use. A Secret's other values are dropped as soon as it has been read.
import type { X509Certificate } from 'node:crypto';
import type { V1ObjectMeta, V1Secret } from '@kubernetes/client-node';
import { hasStatus, parseObject } from '../../kube/request.ts';
import { explain } from '../../lib/errors.ts';
import { readContents } from '../../pki/contents.ts';
import { request, type Api } from '../collect/api-request.ts';

const DEADLINE = 10_000;

export interface SecretName {
  readonly namespace: string;
  readonly name: string;
}

export interface StoredLeaf {
  readonly certificate: X509Certificate;
  readonly fields: readonly string[];
}

export interface ReadSecret extends SecretName {
  readonly state: 'read';
  readonly leaves: readonly StoredLeaf[];
  readonly cas: readonly X509Certificate[];
  readonly caFields: readonly string[];
  /** Keystores that no password at hand opens. */
  readonly lockedFields: readonly string[];
  readonly createdAt: number;
  /** No value changed after this time. Unset if the API server does not say. */
  readonly changedAt?: number;
}

export type StoredSecret =
  | ReadSecret
  | (SecretName & { readonly state: 'missing' })
  | (SecretName & { readonly state: 'unreadable'; readonly cause: string });

const timeOf = (time: Date | string | undefined): number => new Date(time ?? 0).getTime();

/** The API server notes when each writer last changed the fields that it owns. */
function lastWriteOfData({ managedFields = [] }: V1ObjectMeta): number | undefined {
  const writers = managedFields.filter(({ fieldsV1 = {} }) => 'f:data' in fieldsV1 || 'f:stringData' in fieldsV1);
  const isDated = writers.length > 0 && writers.every(({ time }) => time);
  return isDated ? Math.max(...writers.map(({ time }) => timeOf(time))) : undefined;
}

async function describe(secret: SecretName, { metadata = {}, data = {} }: V1Secret): Promise<ReadSecret> {
  const fields = new Map(Object.entries(data).map(([name, value]) => [name, Buffer.from(value, 'base64')]));
  const { leaves, cas, caFiles, locked } = await readContents(fields);
  return {
    ...secret,
    state: 'read',
    leaves: leaves.map(({ certificate, files }) => ({ certificate, fields: files })),
    cas,
    caFields: caFiles,
    lockedFields: locked,
    createdAt: timeOf(metadata.creationTimestamp),
    changedAt: lastWriteOfData(metadata),
  };
}

/** It never rejects. */
export async function readSecret(api: Api, secret: SecretName): Promise<StoredSecret> {
  try {
    const path = `/api/v1/namespaces/${secret.namespace}/secrets/${encodeURIComponent(secret.name)}`;
    const { body } = await request(api, { path, right: '"get" on secrets', deadline: DEADLINE });
    return await describe(secret, parseObject(body));
  } catch (error) {
    if (hasStatus(error, 404)) return { ...secret, state: 'missing' };
    return { ...secret, state: 'unreadable', cause: explain(error) };
  }
}
