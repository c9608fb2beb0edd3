// A plan asks for the volume's CAs in the middle of its work, where parsing a thousand would hold up every other team.
import { X509Certificate } from 'node:crypto';
import { CA_FILE } from '../../lib/data.ts';
import { learnSignatures, pace } from '../../pki/pace.ts';
import { pemBlocks } from '../../pki/pem.ts';
import type { CaSource } from './ca-sources.ts';
import type { VolumeContents } from './plan-types.ts';
import type { Provenance } from './provenance.ts';

const QUICK_CAS = 16;

/** The same contents. If they have many CAs, those are read now, in turns, unless the sources still have them. */
export async function withCasReadInTurns(
  previous: VolumeContents,
  before: Provenance | undefined,
  sources: readonly CaSource[],
): Promise<VolumeContents> {
  if (!before?.caOrder || before.caOrder.length <= QUICK_CAS) return previous;
  // A file that was copied as it is may hold anything.
  if (before.verbatim?.includes(CA_FILE)) return previous;
  const file = previous.read(new Map(before.rename).get(CA_FILE) ?? CA_FILE);
  const parsed = new Map(sources.flatMap(({ cas }) => cas).map((ca) => [ca.raw.toString('latin1'), ca]));
  const cas: X509Certificate[] = [];
  for (const { der } of pemBlocks(file?.toString() ?? '')) {
    await pace(cas.length);
    cas.push(parsed.get(der.toString('latin1')) ?? new X509Certificate(der));
  }
  const chain = previous.chain();
  if (chain[0]) await learnSignatures(chain[0], chain.slice(1), cas);
  return { ...previous, chain: () => chain, cas: () => cas };
}
