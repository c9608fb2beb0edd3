// Each verdict of the EXPECT_* settings, beside those of `openssl verify` and of a real TLS handshake.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity, connect, createServer } from 'node:tls';
import { expect, it } from 'vitest';
import { HOUR, issue, newCa } from '../../support/certs.ts';
import { needs } from '../../support/needs.ts';
import { scene } from '../../support/scene.ts';
import { planned } from '../../support/specs.ts';
import { tool } from '../../support/tools.ts';

const pem = (certificates) => certificates.map(({ cert }) => cert).join('');
const [root, stranger] = [newCa(), newCa('stranger')];
const expired = { from: Date.now() - 9 * HOUR, to: Date.now() - HOUR };
const early = { from: Date.now() + HOUR, to: Date.now() + 9 * HOUR };

/** A leaf and its intermediates, from their options, the topmost first. */
function chainFrom(top, ...links) {
  const step = (chain, options, index) => {
    const defaults = index < links.length - 1 ? { name: `middle ${index}`, ca: true } : {};
    return [issue({ ...defaults, issuer: chain[0] ?? top, ...options }), ...chain];
  };
  return links.reduce(step, []);
}

const under = (top, ...links) => ({ chain: chainFrom(top, ...links), roots: [top] });

async function byCertferry({ chain, roots, name, usage = 'server' }) {
  const settings = { source: 'secret://a', expectIssuer: 'secret://roots', expectUsage: usage, expectNames: name };
  const sources = { a: { 'tls.crt': pem(chain), 'tls.key': chain[0].key }, roots: { 'ca.crt': pem(roots) } };
  return (await planned(settings, sources)).message;
}

function byOpenssl({ chain, roots, name, usage = 'server' }) {
  const stage = scene();
  const file = (base, certificates) => (fs.writeFileSync(stage.path(base), pem(certificates)), stage.path(base));
  const { status, stderr } = spawnSync(tool('openssl'), [
    ...['verify', '-trusted', file('roots', roots), '-untrusted', file('chain', chain), '-purpose', `ssl${usage}`],
    ...(name ? [isIP(name) ? '-verify_ip' : '-verify_hostname', name] : []),
    file('leaf', chain.slice(0, 1)),
  ]);
  if (status !== 0) expect(String(stderr)).toContain('verification failed');
  return status === 0;
}

async function byHandshake({ chain, roots, name, usage = 'server' }) {
  const [own, peer] = [{ cert: pem(chain), key: chain[0].key }, { ca: pem(roots) }];
  const other = issue();
  const isServer = usage === 'server';
  const server = createServer(
    {
      ...(isServer ? own : { cert: other.cert, key: other.key, requestCert: true, ...peer }),
      rejectUnauthorized: false,
    },
    (socket) => socket.on('error', () => {}).end(String(socket.authorized)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = connect({
    host: '127.0.0.1',
    port: server.address().port,
    ...(isServer ? peer : own),
    rejectUnauthorized: false,
    checkServerIdentity: (_, certificate) => (name ? checkServerIdentity(name, certificate) : undefined),
  });
  try {
    const [answer] = await once(socket, 'data');
    return isServer ? socket.authorized : String(answer) === 'true';
  } finally {
    socket.destroy();
    server.close();
  }
}

const named = (names, name) => ({ ...under(root, { names }), name });
const used = (usage, ...links) => ({ ...under(root, ...links), usage });
const fenced = (constraints, ...names) => under(root, constraints, { names });

const oldRoot = newCa('old root');
const crossSigned = (options) => [
  ...chainFrom(root, {}, {}),
  newCa('root', { key: root.key, issuer: oldRoot, ...options }),
];
const [leaf, middle] = chainFrom(root, {}, {});
const lone = issue();
const [east, west] = [newCa('east'), newCa('west')];

const CASES = [
  ['the name itself', named(['a.example.com', 'web.example.com'], 'web.example.com')],
  ['a name in capitals', named(['WEB.example.com'], 'web.Example.com')],
  [
    'another name',
    named(['api.example.com'], 'web.example.com'),
    /asks for "web.example.com".*only for "api.example.com"/,
  ],
  ['a name that only ends alike', named(['myweb.example.com'], 'web.example.com'), /EXPECT_NAMES/],
  ['a wildcard', named(['*.example.com'], 'web.example.com')],
  ['a wildcard, two labels down', named(['*.example.com'], 'a.web.example.com'), /EXPECT_NAMES/],
  ['a wildcard, for the bare domain', named(['*.example.com'], 'example.com'), /EXPECT_NAMES/],
  ['a wildcard over a top-level domain', named(['*.com'], 'example.com'), /EXPECT_NAMES/],
  ['an IPv4 address', named(['10.0.0.1'], '10.0.0.1')],
  ['another IPv4 address', named(['10.0.0.10'], '10.0.0.1'), /only for "10.0.0.10"/],
  ['an IPv6 address, spelt otherwise', named(['fd00::1'], 'FD00:0:0::0001')],
  ['another IPv6 address', named(['fd00::10'], 'fd00::1'), /only for "fd00::10"/],

  ['no extended key usage, as a server', used('server', {})],
  ['no extended key usage, as a client', used('client', {})],
  ['both usages, as a client', used('client', { usages: ['server', 'client'], keyUsage: 0xa0 })],
  ['a client, as a server', used('server', { usages: ['client'] }), /asks for server.*usage is client/],
  ['a server, as a client', used('client', { usages: ['server'] }), /asks for client.*usage is server/],
  ['the usage "any"', used('server', { usages: ['any'] }), /"any"/],
  ['a key that may not sign, as a client', used('client', { keyUsage: 0x20 }), /lacks digital signature/],
  [
    'an issuer for servers, as a client',
    used('client', { usages: ['server'] }, {}),
    /its issuer "CN=middle 0" is server/,
  ],
  ['an issuer for servers, as a server', used('server', { usages: ['server'] }, {})],

  ['two intermediates', under(root, {}, {}, {})],
  ['a chain with its root', { chain: [leaf, middle, root], roots: [stranger, root] }],
  ['another root', { chain: [leaf, middle], roots: [stranger] }, /\("CN=stranger"\).*ends at the issuer "CN=root"/],
  [
    'its own root, which is not allowed',
    { chain: [leaf, middle, root], roots: [stranger] },
    /ends at the issuer "CN=root"/,
  ],
  ['a missing intermediate', { chain: [leaf], roots: [root] }, /ends at the issuer "CN=middle 0"/],
  ['an intermediate among the CAs', { chain: [leaf], roots: [root, middle] }],
  ['a root with the right name and another key', { chain: [leaf, middle], roots: [newCa()] }, /another key/],
  ['two roots with one name', { chain: [leaf, middle], roots: [newCa(), root] }],
  ['an issuer that is not a CA', under(root, { ca: false }, {}), /"CN=middle 0" is not a CA/],
  ['a root that is not a CA', under(issue({ name: 'plain' }), {}), /"CN=plain" is not a CA/],
  ['an issuer that may not sign certificates', under(root, { keyUsage: 0x80 }, {}), /EXPECT_ISSUER/],
  ['a root of version 1', under(newCa('ancient', { version1: true }), {})],
  ['a path length that is kept', under(newCa('short', { pathLength: 1 }), { pathLength: 0 }, {})],
  ["a root's path length that is passed", under(newCa('short', { pathLength: 0 }), {}, {}), /limit of 0.*needs 1/],
  ["an intermediate's path length that is passed", under(root, { pathLength: 0 }, {}, {}), /path length/],
  ['an expired intermediate', under(root, expired, {}), /"CN=middle 0" expired at/],
  ['an intermediate that is not valid yet', under(root, early, {}), /not valid until/],
  ['an expired root', under(newCa('past', expired), {}), /"CN=past" expired at/],
  ['a cross-signed chain, to the old root', { chain: crossSigned(), roots: [oldRoot] }],
  ['a cross-signed chain, to the new root', { chain: crossSigned(), roots: [root] }],
  ['an expired cross-signature, to the new root', { chain: crossSigned(expired), roots: [oldRoot, root] }],
  ['an expired cross-signature, to the old root', { chain: crossSigned(expired), roots: [oldRoot] }, /expired/],
  [
    'issuers that sign each other',
    {
      chain: [
        issue({ issuer: east }),
        newCa('east', { key: east.key, issuer: west }),
        newCa('west', { key: west.key, issuer: east }),
      ],
      roots: [root],
    },
    /only sign each other/,
  ],
  ['a self-signed leaf that is allowed', { chain: [lone], roots: [lone] }],
  ['a self-signed leaf that is not', { chain: [lone], roots: [root] }, /EXPECT_ISSUER/],
  [
    'names inside their constraints',
    fenced({ permitted: ['example.com', '10.0.0.0/255.0.0.0'] }, 'a.example.com', '10.1.2.3'),
  ],
  [
    'a name outside them',
    fenced({ permitted: ['example.com'] }, 'a.example.com', 'myexample.com'),
    /rule out "myexample.com"/,
  ],
  ['an address outside them', fenced({ permitted: ['10.0.0.0/255.0.0.0'] }, 'fd00::1'), /rule out "fd00::1"/],
  ['an excluded name', fenced({ excluded: ['.example.com'] }, 'a.example.com'), /rule out/],
  ['a SPIFFE ID in its trust domain', fenced({ permitted: ['uri:example.com'] }, 'spiffe://example.com/web')],
  ['a SPIFFE ID in another', fenced({ permitted: ['uri:example.com'] }, 'spiffe://a.example.com/web'), /rule out/],
];

needs('openssl')('the verdict', () => {
  it.each(CASES.map(([title, input, refusal]) => [title, input, refusal]))('on %s', async (_, input, refusal) => {
    const message = await byCertferry(input);
    if (refusal) expect(message).toMatch(refusal);
    else expect(message).toBeUndefined();
    expect({ openssl: byOpenssl(input), handshake: await byHandshake(input) }).toEqual({
      openssl: !refusal,
      handshake: !refusal,
    });
  });

  // Go and browsers refuse both, so a leaf like this fails for some clients.
  it.each([
    ['a common name alone', { ...under(root, { name: 'web.example.com', names: [] }), name: 'web.example.com' }],
    ['a wildcard inside a label', named(['w*.example.com'], 'web.example.com')],
  ])("is stricter than OpenSSL's on %s", async (_, input) => {
    expect([await byCertferry(input), byOpenssl(input)]).toEqual([expect.stringContaining('EXPECT_NAMES'), true]);
  });

  // Go counts it towards the path length.
  it("is stricter than OpenSSL's on a CA that renewed its own key", async () => {
    const input = under(newCa('short', { pathLength: 0 }), { name: 'short' }, {});
    expect([await byCertferry(input), byOpenssl(input)]).toEqual([expect.stringContaining('path length'), true]);
  });
});
