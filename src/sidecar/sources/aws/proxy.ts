// HTTPS_PROXY. Its value may hold a password, so only its host and port are ever shown.
import type { IncomingMessage } from 'node:http';
import type { RequestOptions } from 'node:https';
import { BlockList, isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate, type SecureContext } from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { explain, type Fault } from '../../../lib/errors.ts';
import { send } from '../../../lib/net/http.ts';
import { failure } from './aws-errors.ts';

function parseProxy(text: string): URL {
  try {
    const url = new URL(text.includes('://') ? text : `http://${text}`);
    decodeURIComponent(url.username + url.password);
    // A "/", "?" or "#" in a password ends the host early, and the rest of the password would pass for one.
    if (/^https?:$/.test(url.protocol) && !`${url.pathname}${url.search}${url.hash}`.includes('@')) return url;
  } catch {
    // The parser's message quotes the text.
  }
  throw failure(
    'AwsProxyFailed',
    'HTTPS_PROXY is not http://HOST:PORT or https://HOST:PORT. In a USER:PASSWORD@ before the host, percent-encode all punctuation',
  );
}

function unreachable({ protocol, host }: URL, error: unknown): Fault {
  const fix = protocol === 'https:' ? '; most proxies take http://, also for HTTPS' : '';
  return failure('AwsProxyFailed', `cannot connect to the proxy ${host} (${explain(error)}). Check HTTPS_PROXY${fix}`);
}

function refusal(proxy: string, host: string, status: number): Fault {
  if (status >= 500) return failure('AwsUnavailable', `the proxy ${proxy} cannot reach ${host} (${status})`);
  // Some proxies answer a wrong password with 401.
  const fix =
    status === 407 || status === 401
      ? 'Give HTTPS_PROXY the right USER:PASSWORD@ before its host'
      : 'Allow that host there, or list it in NO_PROXY';
  return failure('AwsProxyFailed', `the proxy ${proxy} refuses a connection to ${host} (${status}). ${fix}`);
}

export async function sendThrough(
  address: string,
  secureContext: SecureContext | undefined,
  url: URL,
  options: RequestOptions,
  body?: string | Uint8Array,
): Promise<IncomingMessage> {
  const proxy = parseProxy(address);
  // An agent for each request, so that the deadline also closes a tunnel that never opens.
  const agent = new HttpsProxyAgent(proxy, { signal: options.signal, secureContext });
  let status: number | undefined;
  agent.once('proxyConnect', ({ statusCode }: { statusCode: number }) => (status = statusCode));
  const tunnelled = {
    ...options,
    agent,
    secureContext,
    // For an endpoint that is an IP address, the agent would check the certificate against the proxy's name.
    checkServerIdentity: (_: string, certificate: PeerCertificate) => checkServerIdentity(bareHost(url), certificate),
  };
  try {
    const reply = await send(url, tunnelled, body);
    if (status === 200) return reply;
    reply.destroy();
  } catch (error) {
    if (status === 200) throw error;
    if (status === undefined) throw unreachable(proxy, error);
  }
  throw refusal(proxy.host, url.host, status ?? 0);
}

export const bareHost = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, '');

function inRange(host: string, range: string): boolean {
  const [address = '', bits] = range.split('/');
  const version = isIP(address);
  const [family, most] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  if (version !== isIP(host) || !/^\d*$/.test(bits ?? '') || Number(bits) > most) return false;
  const list = new BlockList();
  list.addSubnet(address, bits ? Number(bits) : most, family);
  return list.check(host, family);
}

/** Whether NO_PROXY names a host: by `*`, a domain with all below it, an address or a CIDR range, and perhaps a port. */
export function isExempt(url: URL, noProxy: string): boolean {
  const host = bareHost(url).replace(/\.$/, '');
  return (noProxy.toLowerCase().match(/[^\s,]+/g) ?? []).some((entry) => {
    if (entry === '*') return true;
    const [, name = entry, port] = /^\[(.*)\](?::(\d+))?$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry) ?? [];
    if (port && port !== (url.port || '443')) return false;
    if (isIP(host)) return inRange(host, name);
    return `.${host}`.endsWith(`.${name.replace(/^\*?\.|\.$/g, '')}`);
  });
}
