// With ADOPTED, SOURCE stands in for a mounted volume: what the kubelet would deliver, and is not provably bad, is delivered.
import type { BundleSpec, Reference } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE } from '../../lib/data.ts';
import { looksLikePem } from '../../pki/pem.ts';
import type { Examined, FieldDecoder } from './decoder.ts';
import { isBlank, type Field, type Readings } from './inputs.ts';
import type { Provenance } from './provenance.ts';

/** What the volume holds. A state that a new pod may start in is refused once it would take something away. */
export interface History {
  readonly before?: Provenance;
  readonly hasPair: boolean;
}

function filledFields({ before }: History, { label }: Reference): string[] {
  const record = before?.sources.find((source) => source.label === label);
  return record?.fields.filter((name) => !record.blank.includes(name)) ?? [];
}

/** Makes optional each source that has been empty so far, as a Secret that the application fills once it runs. */
export function allowEmptySources(
  spec: BundleSpec,
  given: Readings,
  history: History,
): { spec: BundleSpec; readings: Readings } {
  const readings = new Map(given);
  const source = spec.source.map((reference) => {
    const { label, origin, field, optional } = reference;
    if (optional || field !== undefined || history.hasPair || filledFields(history, reference).length > 0)
      return reference;
    // An empty Secret is mounted as an empty folder, which reads as absent.
    if (origin.kind === 'file' && readings.get(label)?.state === 'absent')
      readings.set(label, { state: 'present', version: '', fields: new Map() });
    const reading = readings.get(label);
    return reading?.state === 'present' && reading.fields.size === 0 ? { ...reference, optional: true } : reference;
  });
  return { spec: { ...spec, source }, readings };
}

/** Whether clean PEM would leave something out, such as a key beside the chain, DH parameters or a revocation list. */
function holdsMore({ field, material }: Examined): boolean {
  const others = field.name === KEY_FILE ? material.certificates : material.keys;
  return looksLikePem(field.bytes) && others.length + material.unread.length > 0;
}

export interface AdoptedPem {
  /** Whether tls.crt and tls.key are not a pair that can be checked. */
  readonly isUnpaired: boolean;
  /** Those of tls.crt, tls.key and ca.crt that are written as they are stored. */
  readonly verbatim: readonly Field[];
}

export async function adoptPem(
  spec: BundleSpec,
  source: ReadonlyMap<string, Field>,
  decoder: FieldDecoder,
  history: History,
): Promise<AdoptedPem> {
  const examine = (...names: string[]): Promise<Examined[]> =>
    decoder.search(names.flatMap((name) => source.get(name) ?? []));
  const halves = await examine(CERT_FILE, KEY_FILE);
  const has = (kind: 'certificates' | 'keys'): boolean => halves.some(({ material }) => material[kind].length > 0);
  const isLocked = halves.some(({ lock }) => lock);
  const wasEmptied = halves.some(
    ({ field }) => isBlank(field) && filledFields(history, field.reference).includes(field.name),
  );
  const hasBothFields = halves.filter(({ field }) => !isBlank(field)).length === 2;
  const lacksHalf = !hasBothFields && !(has('certificates') && has('keys'));
  const isUnpaired =
    spec.cert.length + spec.key.length === 0 &&
    !history.hasPair &&
    !wasEmptied &&
    (isLocked ? !spec.passphraseFrom : lacksHalf);
  if (isUnpaired && !isLocked) decoder.checked.push(...halves);

  // CA_OVERLAP adds to ca.crt, so that file must then be certferry's own.
  const cas = (await examine(CA_FILE)).filter((ca) => isBlank(ca.field) || (holdsMore(ca) && spec.caOverlap === 0));
  const verbatim = [...(isUnpaired ? halves : halves.filter(holdsMore)), ...cas].map(({ field }) => field);
  return { isUnpaired, verbatim };
}
