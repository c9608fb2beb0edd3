import { X509Certificate, createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { CERT_FILE, KEY_FILE } from '../../lib/data.ts';
import { Fault, explain, within } from '../../lib/errors.ts';
import type { Log } from '../../lib/logger.ts';

export interface KeyPair {
  readonly cert: Buffer;
  readonly key: Buffer;
}

/** The webhook's own certificate: the last good pair in a folder. */
export class ServingCertificate {
  readonly #dir: string;
  readonly #log: Log;
  #current: { readonly pair: KeyPair; readonly leaf: X509Certificate };
  #lastProblem = '';

  /** Throws if the folder holds no usable pair. */
  constructor(dir: string, log: Log) {
    this.#dir = dir;
    this.#log = log;
    try {
      const pair = this.#read();
      this.#current = { pair, leaf: checkedLeaf(pair) };
    } catch (error) {
      throw within(`cannot use ${CERT_FILE} and ${KEY_FILE} in ${dir} (--cert-dir)`, error);
    }
  }

  get pair(): KeyPair {
    return this.#current.pair;
  }

  get expiresAt(): number {
    return Date.parse(this.#current.leaf.validTo);
  }

  /** Reads the files again, and says whether it took a new pair. */
  reload(): boolean {
    try {
      const pair = this.#read();
      const changed = !pair.cert.equals(this.pair.cert) || !pair.key.equals(this.pair.key);
      if (changed) {
        this.#current = { pair, leaf: checkedLeaf(pair) };
        this.#log.info({ serial: this.#current.leaf.serialNumber }, 'loaded a new certificate');
      }
      this.#lastProblem = '';
      return changed;
    } catch (error) {
      const problem = `cannot use the new files in ${this.#dir}, so the last good certificate stays: ${explain(error)}`;
      if (problem !== this.#lastProblem) this.#log.warn({}, problem);
      this.#lastProblem = problem;
      return false;
    }
  }

  #read(): KeyPair {
    return { cert: readFileSync(join(this.#dir, CERT_FILE)), key: readFileSync(join(this.#dir, KEY_FILE)) };
  }
}

function checkedLeaf(pair: KeyPair): X509Certificate {
  const leaf = new X509Certificate(pair.cert);
  // OpenSSL alone would accept a key of another type than the certificate's, and then fail each handshake.
  if (!leaf.checkPrivateKey(createPrivateKey(pair.key)))
    throw new Fault('refused', 'the key does not belong to the certificate');
  createSecureContext(pair);
  return leaf;
}
