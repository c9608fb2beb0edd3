// Every certferry in these tests runs under a heap cap of 128 MiB.
import { rootCertificates } from 'node:tls';
import { expect, it } from 'vitest';
import { der, issue, newCa, tlsFields } from '../support/certs.ts';
import { scene } from '../support/scene.ts';

const MIB = 2 ** 20;
const many = (count, make) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`n${index}`, make(index)]));
const oid = (hex) => der(6, Buffer.from(hex, 'hex'));

function longChain() {
  const chain = [newCa()];
  while (chain.length < 17) chain.push(newCa(`ca-${chain.length}`, { issuer: chain.at(-1) }));
  return { 'tls.crt': chain.map(({ cert }) => cert).join(''), 'tls.key': chain.at(-1).key };
}

it('refuses each value that is past a limit, while a full root store in another bundle is served', async () => {
  const stage = scene();
  const billion = der(2, [0x40, 0, 0, 0]);
  const pbkdf2 = der(0x30, oid('2a864886f70d01050c'), der(0x30, der(4, 'salt'), billion));
  const pbes2 = der(
    0x30,
    oid('2a864886f70d01050d'),
    der(0x30, pbkdf2, der(0x30, oid('60864801650304012a'), der(4, Buffer.alloc(16)))),
  );
  const mac = der(0x30, der(0x30, der(0x30, oid('2b0e03021a')), der(4, 'x')), der(4, 'salt'), billion);
  const store = der(0x30, der(2, [3]), der(0x30, oid('2a864886f70d010701'), der(0xa0, der(4, Buffer.alloc(200)))), mac);
  const big = { a: '"'.repeat(MIB) };
  const cases = {
    value: [{ a: Buffer.alloc(MIB + 1) }, '1048576 bytes in one value'],
    folder: [many(5, () => big.a), '4194304 bytes in one folder'],
    fields: [many(1001, () => ''), '1000 fields'],
    certificates: [{ 'ca.crt': newCa().cert.repeat(1001) }, '1000 certificates'],
    chain: [longChain(), '16 certificates in one chain'],
    keyRounds: [
      { 'tls.crt': issue().cert, 'tls.key': der(0x30, pbes2, der(4, Buffer.alloc(160))) },
      '10000000 key-derivation rounds',
    ],
    macRounds: [{ 'tls.crt': store }, '10000000 key-derivation rounds'],
    deepDer: [{ 'tls.crt': Buffer.alloc(MIB, '3080', 'hex') }, 'nested too deeply'],
    wideDer: [{ 'tls.crt': der(0x30, Buffer.alloc(MIB - 8, '3000', 'hex')) }, '100000 elements'],
    repeated: [big, '8388608 bytes in the files', { templates: { out: '{{ a }}'.repeat(10_000) } }],
    amplified: [big, '1048576 bytes in one value', { templates: { out: `{{ a ${'| json '.repeat(8)}}}` } }],
  };
  const bundles = Object.entries(cases).map(([name, [fields, , settings]]) => [
    name,
    { source: stage.folder(fields, name).reference, ...settings },
  ]);
  const roots = stage.folder({ 'ca.crt': rootCertificates.join('\n') }, 'roots');
  const sidecar = await stage.run({
    config: stage.config({ ...Object.fromEntries(bundles), roots: { source: roots.reference, formats: 'pkcs12' } }),
  });
  for (const [name, [, limit]] of Object.entries(cases))
    await expect.poll(() => sidecar.error(name), { message: name }).toContain(limit);
  await sidecar.settled('roots');
  expect((await sidecar.bundle('roots')).certificates).toHaveLength(new Set(rootCertificates).size);
});

it('refuses each config that is past a limit, and keeps serving the last good one', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' });
  const sidecar = await stage.run({ source: source.reference, config: stage.config({ web: {} }) });
  await sidecar.settled('web');
  const bomb = Array.from(
    { length: 30 },
    (_, level) => `k${level + 1}: &k${level + 1} [*k${level}, *k${level}, *k${level}]`,
  );
  for (const [config, limit] of [
    [`bundles: {}\n${'#'.repeat(MIB / 2)}`, '524288 bytes in the config'],
    [many(2001, () => ({})), '2000 bundles'],
    [`bundles: ${'['.repeat(100_000)}`, '32 levels'],
    [['k0: &k0 x', ...bomb].join('\n'), 'with its aliases expanded'],
    [`bundles:\n ${'- '.repeat(100_000)}`, '32 levels'],
    [`a: &a x\nbundles: [${'*a,'.repeat(2001)}]`, '2000 YAML aliases'],
    [Array.from({ length: 900 }, (_, depth) => `${' '.repeat(depth)}a:\n`).join(''), '32 levels'],
    [`bundles: [${'a,'.repeat(250_000)}]`, '150000 YAML tokens'],
    [`bundles: [${'a,'.repeat(49_000)}]`, 'write "name: value" pairs'],
    [`bundles: [${','.repeat(149_000)}]`, 'not valid YAML'],
    [`bundles: [${'[],'.repeat(49_000)}]`, 'write "name: value" pairs'],
    [{ web: { ca: 'file:///a '.repeat(101) } }, '100 references'],
    [{ web: { templates: { a: `{{ a ${'| json'.repeat(9)} }}` } } }, '8 filters'],
  ]) {
    stage.config(config);
    await expect.poll(async () => (await sidecar.status()).config.error).toContain(limit);
  }
  const fields = tlsFields(issue());
  source.set(fields);
  await expect.poll(() => stage.files('web')).toEqual(fields);
});
