import fc from 'fast-check';
import { X509Certificate } from 'node:crypto';
import { expect, it } from 'vitest';
import { controllerOf } from '../../src/fleet/rotate-ca/trust-object.ts';
import { holdsRoot, isChain, withNewRoot, withoutOldRoot } from '../../src/fleet/rotate-ca/root-edits.ts';
import { issue, newCa } from '../support/certs.ts';

const [old, next, other] = ['same name', 'same name', 'other'].map((name) => newCa(name).cert);
const roots = { from: new X509Certificate(old), to: new X509Certificate(next) };

it('puts the new root in the place of the old, and keeps every other byte', () => {
  const neighbours = fc.array(fc.constantFrom(other, '# Prüfstelle\n', '\n', 'subject=CN=other\n'), { maxLength: 4 });
  const savings = fc.record({
    lineEnd: fc.constantFrom('\n', '\r\n'),
    start: fc.constantFrom([], [0xef, 0xbb, 0xbf]),
    encoding: fc.constantFrom('utf8', 'latin1'),
  });
  fc.assert(
    fc.property(neighbours, neighbours, savings, (before, after, { lineEnd, start, encoding }) => {
      const saved = (...middle) =>
        Buffer.concat([
          Buffer.from(start),
          Buffer.from([...before, ...middle, ...after].join('').replaceAll('\n', lineEnd), encoding),
        ]);
      expect(withNewRoot(saved(old), roots)).toEqual(saved(old, next));
      expect(withNewRoot(saved(old, next), roots)).toEqual(saved(old, next));
      expect(withoutOldRoot(saved(old, next), roots)).toEqual(saved(next));
      expect(withoutOldRoot(saved(old, next, old), roots)).toEqual(saved(next));
    }),
    { seed: 1 },
  );
});

it("tells a leaf's chain from a list of roots, also if the first root has no extensions", () => {
  const firsts = [issue().cert, other, issue({ version1: true }).cert];
  expect(firsts.map((first) => isChain(Buffer.from(first + old)))).toEqual([true, false, false]);
});

it('ends a last line that has no line break', () => {
  expect(String(withNewRoot(Buffer.from(old.trimEnd()), roots))).toBe(old + next);
});

it.each([
  ['JSON', JSON.stringify({ ca: old })],
  ['YAML', `ca: |\n${old.replace(/^/gm, '  ')}`],
  ['DER', roots.from.raw],
])('leaves alone a root inside %s', (_, field) => {
  expect(holdsRoot(Buffer.from(field), roots.from)).toBe(false);
});

it.each([
  [{ ownerReferences: [{ kind: 'Bundle', name: 'pki', controller: true }] }, 'the Bundle "pki"'],
  [{ ownerReferences: [{ kind: 'Namespace', name: 'shop' }] }, undefined],
  [{ annotations: { 'argocd.argoproj.io/tracking-id': 'shop:/ConfigMap:shop/roots' } }, 'Argo CD'],
  [{ labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } }, 'Flux'],
  [
    {
      labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' },
      annotations: { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' },
    },
    undefined,
  ],
  [{ managedFields: [{ manager: 'argocd-controller' }] }, 'Argo CD'],
  [{ name: 'kube-root-ca.crt' }, 'Kubernetes'],
])('takes the controller of %j to be %s', (metadata, controller) => {
  expect(controllerOf({ name: 'roots', ...metadata })).toBe(controller);
});
