import { BlockList, isIP } from 'node:net';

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
