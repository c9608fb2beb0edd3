// How every request reaches AWS: under a deadline, by the configured route, and signed with AWS's time.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { Agent, type RequestOptions } from 'node:https';
import { createSecureContext, type SecureContext } from 'node:tls';
import { withDeadline } from '../../../lib/clock.ts';
import { explain, quote, within } from '../../../lib/errors.ts';
import { readReply, send } from '../../../lib/net/http.ts';
import type { SourceContext } from '../source.ts';
import { failure, faultOf, isOutage } from './aws-errors.ts';

export const AWS_DEADLINE = 15_000;
// AWS refuses a signature that is five minutes off.
const WRONG_CLOCK = 4 * 60_000;

type Body = string | Uint8Array;

interface SdkRequest {
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
  readonly query?: Record<string, string>;
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly body?: Body;
}

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

export interface ClientConfig {
  readonly region: string;
  readonly maxAttempts: number;
  readonly defaultsMode: 'standard';
  readonly systemClockOffset: number;
  readonly requestHandler: { handle(request: SdkRequest): Promise<{ response: object }> };
}

function urlOf({ protocol, hostname, port, path, query = {} }: SdkRequest): URL {
  const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}${path}`);
  url.search = new URLSearchParams(query).toString();
  return url;
}

export class Transport {
  readonly #context: SourceContext;
  #clockOffset = 0;

  constructor(context: SourceContext) {
    this.#context = context;
  }

  /** How far AWS's clock is ahead. The SDK keeps this in each client, and makes its STS clients anew for each call. */
  get clockOffset(): number {
    return this.#clockOffset;
  }

  /** The time by AWS's clock. */
  now(): number {
    return this.#context.clock.now() + this.#clockOffset;
  }

  /** Settings for an SDK client. The SDK's own handler has no deadline, no bound on a reply and no proxy. */
  config(region: string): ClientConfig {
    const requestHandler = { handle: (request: SdkRequest) => this.#handle(request) };
    // Retries are the poll loop's job, and the defaults mode "auto" would ask the node's metadata service.
    return { region, maxAttempts: 1, defaultsMode: 'standard', systemClockOffset: this.#clockOffset, requestHandler };
  }

  /** Runs the work once more if it failed and its reply showed that the clock was wrong. */
  async withRightClock<T>(work: () => Promise<T>): Promise<T> {
    const offset = this.#clockOffset;
    try {
      return await work();
    } catch (error) {
      if (Math.abs(this.#clockOffset - offset) < WRONG_CLOCK) throw error;
      return work();
    }
  }

  async #handle(request: SdkRequest): Promise<{ response: object }> {
    const { method, headers, body } = request;
    const url = urlOf(request);
    const proxy = await this.#proxyFor(url);
    try {
      return await withDeadline(this.#context.clock, AWS_DEADLINE, async (signal) => {
        const reply = await this.#send(url, proxy, { method, headers, signal }, body);
        const { body: answer, date } = await readReply(reply);
        if (date) this.#noteTime(date);
        return { response: { statusCode: reply.statusCode, headers: reply.headers, body: answer } };
      });
    } catch (error) {
      const fault = faultOf(error);
      throw proxy && isOutage(fault) ? within('through HTTPS_PROXY', fault) : fault;
    }
  }

  async #proxyFor(url: URL): Promise<string | undefined> {
    const { environment } = this.#context;
    const proxy = environment.HTTPS_PROXY || environment.https_proxy;
    if (!proxy || url.protocol !== 'https:') return undefined;
    const { isExempt } = await import('./proxy.ts');
    return isExempt(url, environment.NO_PROXY || environment.no_proxy || '') ? undefined : proxy;
  }

  async #send(url: URL, proxy: string | undefined, options: RequestOptions, body?: Body): Promise<IncomingMessage> {
    const { AWS_CA_BUNDLE: caFile } = this.#context.environment;
    const trust = caFile && url.protocol === 'https:' ? trustIn(caFile) : undefined;
    if (!proxy) return send(url, { ...options, agent: trust?.agent }, body);
    return (await import('./proxy.ts')).sendThrough(proxy, trust?.secureContext, url, options, body);
  }

  #noteTime(awsTime: number): void {
    const offset = awsTime - this.#context.clock.now();
    if (Math.abs(offset) >= WRONG_CLOCK && Math.abs(offset - this.#clockOffset) >= WRONG_CLOCK) {
      const difference = `${Math.round(Math.abs(offset) / 60_000)} minutes ${offset > 0 ? 'behind' : 'ahead of'}`;
      this.#context.log.warn({}, `the node's clock is ${difference} AWS's. Requests to AWS are corrected for that`);
    }
    this.#clockOffset = offset;
  }
}

/** From AWS_CA_BUNDLE. As in the AWS CLI, its CAs replace the public roots. */
interface Trust {
  readonly secureContext: SecureContext;
  /** For direct connections. A shared agent would reuse a connection that other CAs have vouched for. */
  readonly agent: Agent;
}

let lastTrust: { readonly text: string; readonly trust: Trust } | undefined;

function readCaBundle(file: string): string {
  if (file.includes('-----BEGIN')) throw failure('AwsSettingsWrong', "AWS_CA_BUNDLE holds PEM. Give it a file's path");
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw failure('AwsSettingsWrong', `cannot read AWS_CA_BUNDLE ${quote(file)} (${explain(error)}). Check its mount`);
  }
}

/** Each block is decoded on its own, since OpenSSL silently passes over one that is indented or follows a BOM. */
function certificatesIn(text: string, file: string): string[] {
  const blocks = [...text.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)/g)];
  if (blocks.length === 0) throw failure('AwsSettingsWrong', `AWS_CA_BUNDLE ${quote(file)} holds no PEM certificate`);
  return blocks.map(([, body = ''], index) => {
    try {
      return new X509Certificate(Buffer.from(body.replace(/\\[rn]/g, ''), 'base64')).toString();
    } catch {
      throw failure('AwsSettingsWrong', `certificate ${index + 1} in AWS_CA_BUNDLE ${quote(file)} is damaged`);
    }
  });
}

/** The file is read for each request, so that a mounted bundle can be rotated. */
function trustIn(file: string): Trust {
  const text = readCaBundle(file);
  if (text !== lastTrust?.text) {
    // A proxy's CA is often an intermediate of the company's root.
    const secureContext = createSecureContext({ ca: certificatesIn(text, file), allowPartialTrustChain: true });
    lastTrust = { text, trust: { secureContext, agent: new Agent({ secureContext, keepAlive: true, timeout: 5000 }) } };
  }
  return lastTrust.trust;
}
