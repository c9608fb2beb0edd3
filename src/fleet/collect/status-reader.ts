// Reads a sidecar's /status.
import { readStatusPages } from '../../api/status-pages.ts';
import {
  STATUS_SCHEMA,
  type BundleStatus,
  type CertificateStatus,
  type Inventory,
  type Status,
} from '../../api/status-schema.ts';
import { Fault } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { isTooLarge } from '../../lib/net/http.ts';
import type { Api } from './api-request.ts';
import type { SidecarAddress, SidecarRequest, SidecarRoute } from './sidecar-route.ts';

const USUAL = { deadline: 5000, mostBytes: LIMITS.replyBytes.most };
const LARGE = { deadline: 60_000, mostBytes: LIMITS.statusBytes.most };

export interface SidecarApi extends Api {
  readonly route: SidecarRoute;
}

export const unreadable = (port: number): Fault =>
  new Fault('failed', `port ${port} does not give a status that this certferry knows`, 'StatusUnreadable');

/** Calls a route of the sidecar, and gives the JSON object that it answers with. */
export async function callSidecar(
  api: SidecarApi,
  address: SidecarAddress,
  route: 'status' | 'refresh',
  options: Partial<SidecarRequest> = {},
): Promise<object> {
  const method = route === 'status' ? 'GET' : 'POST';
  const { body } = await api.route.send(api, { ...address, method, route, ...USUAL, ...options });
  try {
    return { ...(JSON.parse(body.toString()) as object) };
  } catch {
    throw unreadable(address.port);
  }
}

const areTexts = (...values: unknown[]): boolean => values.every((value) => typeof value === 'string');

const isListOf = <Item>(list: readonly Item[] | undefined, isValid: (item: Item) => boolean): boolean =>
  Array.isArray(list) && list.every((item: Item) => item && isValid(item));

const areFindings = (list: Status['problems']): boolean =>
  isListOf(list ?? [], ({ reason, message }) => areTexts(reason, message));

const areCertificates = (list: readonly CertificateStatus[]): boolean =>
  isListOf(list, (one) => areTexts(one.subject, one.issuer, one.serial, one.notAfter, one.fingerprint));

const isInventory = ({ files, cas, leaves }: Inventory): boolean =>
  isListOf(
    files,
    ({ name, changedAt, fingerprints }) => areTexts(name, changedAt) && isListOf(fingerprints, areTexts),
  ) &&
  areCertificates(cas) &&
  isListOf(leaves, ({ file, chain }) => areTexts(file) && areCertificates(chain));

const isBundle = (bundle: BundleStatus): boolean =>
  areTexts(bundle.name, bundle.stage, bundle.error ?? '', bundle.held?.set ?? '') &&
  [bundle.required, bundle.taken, bundle.settled].every((flag) => typeof flag === 'boolean') &&
  areFindings(bundle.conditions) &&
  areFindings(bundle.warnings) &&
  isListOf(bundle.files, areTexts) &&
  isListOf(bundle.notifications, ({ notifier }) => areTexts(notifier)) &&
  isListOf(bundle.sources, ({ reference }) => areTexts(reference)) &&
  areCertificates(bundle.certificates) &&
  (bundle.inventory === undefined || (bundle.inventory !== null && isInventory(bundle.inventory)));

/** Anything may hold the port, and one pod's answer must not spoil the report on the others. */
const isStatus = (status: Status): boolean =>
  status.schema === STATUS_SCHEMA &&
  areTexts(status.continue ?? '', status.version ?? '', status.config?.error ?? '') &&
  areFindings(status.problems) &&
  isListOf(status.bundles, isBundle);

/** One for all clusters, since it bounds the memory of the whole run. */
export class StatusReader {
  readonly #certificates = new Map<string, CertificateStatus>();
  #largeReply: Promise<unknown> = Promise.resolve();

  async read(api: SidecarApi, address: SidecarAddress): Promise<Status> {
    return readStatusPages((next) => this.#readPage(api, address, next));
  }

  async #readPage(api: SidecarApi, address: SidecarAddress, next: string): Promise<Status> {
    const read = async (limits: typeof USUAL): Promise<Status> => {
      const status = (await callSidecar(api, address, 'status', { query: { continue: next }, ...limits })) as Status;
      if (!isStatus(status)) throw unreadable(address.port);
      return { ...status, bundles: status.bundles.map((bundle) => this.#shareCertificates(bundle)) };
    };
    try {
      return await read(USUAL);
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      // The oldest sidecars send all their bundles in one reply. Such replies are read one at a time.
      const reply = this.#largeReply.then(() => read(LARGE));
      // Only its end is kept, and not the status.
      this.#largeReply = Promise.allSettled([reply]).then(() => undefined);
      return reply;
    }
  }

  /** Thousands of pods and bundles hold the same roots, which are most of a status. */
  #shareCertificates(bundle: BundleStatus): BundleStatus {
    const share = (certificate: CertificateStatus): CertificateStatus => {
      const key = JSON.stringify(certificate);
      if (!this.#certificates.has(key)) this.#certificates.set(key, certificate);
      return this.#certificates.get(key) ?? certificate;
    };
    const { certificates, inventory } = bundle;
    return {
      ...bundle,
      certificates: certificates.map(share),
      ...(inventory && { inventory: { ...inventory, cas: inventory.cas.map(share) } }),
    };
  }
}
