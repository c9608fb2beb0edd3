import { quote, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import { list, type Kind } from './kinds.ts';
import { KUBERNETES_NAME } from './parse-reference.ts';
import { splitOnce } from './reference-options.ts';
import { CA_TARGET_KINDS, type CaTarget } from './spec.ts';

/** What kubectl takes for each kind: singular or plural, then perhaps a version and the group or its first part. */
const SPELLINGS: Readonly<Record<CaTarget['kind'], RegExp>> = {
  validatingwebhookconfiguration: /^validatingwebhookconfigurations?((\.v1)?\.admissionregistration(\.k8s\.io)?)?$/,
  mutatingwebhookconfiguration: /^mutatingwebhookconfigurations?((\.v1)?\.admissionregistration(\.k8s\.io)?)?$/,
  crd: /^(crd|customresourcedefinition)s?((\.v1)?\.apiextensions(\.k8s\.io)?)?$/,
  apiservice: /^apiservices?((\.v1)?\.apiregistration(\.k8s\.io)?)?$/,
  provider: /^providers?((\.v1(alpha1|beta1))?\.externaldata(\.gatekeeper\.sh)?)?$/,
};

/** A target that does not exist holds up nothing, so a name that can never exist has to be caught here. */
const NAME_FORMS: Partial<Record<CaTarget['kind'], string>> = {
  crd: 'PLURAL.GROUP, such as widgets.example.com',
  apiservice: 'VERSION.GROUP, such as v1beta1.metrics.k8s.io',
};

function parseTarget(item: string): CaTarget {
  const [typed, name] = splitOnce(item, '/');
  if (!typed || !name)
    throw wrongSetting(`${quote(item)} is not KIND/NAME; write one such as crd/widgets.example.com, with no spaces`);
  const kind = CA_TARGET_KINDS.find((known) => SPELLINGS[known].test(typed.toLowerCase()));
  if (!kind) throw wrongSetting(`the kind ${quote(typed)} is not known; use one of ${CA_TARGET_KINDS.join(', ')}`);
  if (name.includes('/'))
    throw wrongSetting(`${quote(item)} has more than one slash; these objects have no namespace, so write KIND/NAME`);
  if (!KUBERNETES_NAME.test(name))
    throw wrongSetting(`${quote(name)} cannot be the name of an object; use lower-case letters, digits, - and .`);
  const form = NAME_FORMS[kind];
  if (form && !name.includes('.')) throw wrongSetting(`${quote(item)} lacks its group; write the name as ${form}`);
  return { kind, name };
}

export const caTargets: Kind<readonly CaTarget[]> = list('targets', (items) => {
  enforce('references', items.length);
  return [...new Map(items.map(parseTarget).map((target) => [`${target.kind}/${target.name}`, target])).values()];
});
