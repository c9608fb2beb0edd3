import { expect, it } from 'vitest';
import { specOf } from '../support/specs.ts';

const read = (publishCa) => specOf({ source: 'secret://tls', publishCa }).publishCa;

it.each([
  ['ValidatingWebhookConfiguration/policy', 'validatingwebhookconfiguration', 'policy'],
  ['mutatingwebhookconfiguration.admissionregistration.k8s.io/policy', 'mutatingwebhookconfiguration', 'policy'],
  ['customresourcedefinition.apiextensions.k8s.io/widgets.example.com', 'crd', 'widgets.example.com'],
  [' crds/widgets.example.com\r\n', 'crd', 'widgets.example.com'],
  ['apiservices/v1beta1.metrics.k8s.io', 'apiservice', 'v1beta1.metrics.k8s.io'],
  ['provider.externaldata.gatekeeper.sh/signatures', 'provider', 'signatures'],
  ['provider/a,Provider/a', 'provider', 'a'],
])('reads the target %j as kubectl does', (text, kind, name) => expect(read(text)).toEqual([{ kind, name }]));

it.each([
  ['policy', /not KIND\/NAME/],
  ['crd/', /not KIND\/NAME/],
  ['webhook/policy', /"webhook" is not known; use one of validatingwebhookconfiguration/],
  ['provider.pkg.crossplane.io/aws', /is not known/],
  ['provider/shop/signatures', /no namespace/],
  ['provider/Signatures', /lower-case/],
  ['provider/a?watch=true', /cannot be the name/],
  ['provider/..', /cannot be the name/],
  ['crd/widgets', /PLURAL\.GROUP/],
  ['apiservice/metrics', /VERSION\.GROUP/],
])('refuses the target %j', (text, message) => expect(() => read(text)).toThrow(message));

it('refuses more targets than the limit', () => {
  expect(() => read(Array.from({ length: 101 }, (_, index) => `provider/p${index}`).join())).toThrow(/100/);
});
