// An exportable ACM certificate. Each poll only describes it; the key leaves ACM once for each serial number.
import { X509Certificate, createPrivateKey, randomBytes } from 'node:crypto';
import { ACMClient, DescribeCertificateCommand, ExportCertificateCommand } from '@aws-sdk/client-acm';
import { CERT_FILE, KEY_FILE } from '../../../lib/data.ts';
import type { Fault } from '../../../lib/errors.ts';
import { readingOf } from '../source.ts';
import { failure, garbled, isError } from './aws-errors.ts';
import { absent, type Answer, type Service } from './service.ts';

const NEVER_ISSUED: readonly unknown[] = ['FAILED', 'VALIDATION_TIMED_OUT'];

/** ACM writes a serial number as hexadecimal bytes with colons, and its emulators in decimal. */
function isSerial(described: string | undefined, serial: string): boolean {
  const number = BigInt(`0x${serial}`);
  return [number.toString(16), number.toString()].includes(
    described?.toLowerCase().replace(/:/g, '').replace(/^0+/, '') ?? '',
  );
}

function opened(certificate: string, key: string, passphrase: Buffer): { leaf: X509Certificate; key: Buffer } {
  try {
    const clear = createPrivateKey({ key, passphrase }).export({ type: 'pkcs8', format: 'pem' });
    return { leaf: new X509Certificate(certificate), key: Buffer.from(clear) };
  } catch {
    throw garbled();
  }
}

/** For a moment after a renewal, ACM can refuse an export with the same error as for a certificate that it never exports. */
function exportRefusal(isExportable: boolean): Fault {
  if (isExportable)
    return failure(
      'AwsExportPending',
      'ACM cannot export it yet. After a renewal that is temporary, so it is tried again',
    );
  return failure(
    'AwsNotExportable',
    'ACM does not export it. It exports private certificates, and public ones that were requested with export enabled',
  );
}

async function exportCertificate(client: ACMClient, arn: string, isExportable: boolean): Promise<Answer> {
  // Hexadecimal, since ACM forbids some punctuation. It serves this one request.
  const passphrase = Buffer.from(randomBytes(32).toString('hex'));
  try {
    const reply = await client.send(new ExportCertificateCommand({ CertificateArn: arn, Passphrase: passphrase }));
    const { leaf, key } = opened(reply.Certificate ?? '', reply.PrivateKey ?? '', passphrase);
    const chain = Buffer.from(`${leaf.toString()}${reply.CertificateChain ?? ''}`);
    const id = leaf.serialNumber;
    const fields = new Map([
      [CERT_FILE, chain],
      [KEY_FILE, key],
    ]);
    return { reading: readingOf(id, () => fields), revision: { id, createdAt: Date.parse(leaf.validFrom) } };
  } catch (error) {
    throw isError(error, 'ValidationException') ? exportRefusal(isExportable) : error;
  } finally {
    passphrase.fill(0);
  }
}

export const service: Service<ACMClient> = {
  noun: 'certificate',
  Client: ACMClient,
  actions: 'acm:DescribeCertificate or acm:ExportCertificate',
  // A whole account may describe ten certificates a second, and ACM renews one weeks before it expires.
  intervals: 10,

  async read(client, { id: arn }, last) {
    try {
      const { Certificate: described } = await client.send(new DescribeCertificateCommand({ CertificateArn: arn }));
      if (!described) throw garbled();
      const { Status: status, Serial: serial } = described;
      if (status === 'PENDING_VALIDATION') return absent('is not issued yet. Complete its validation');
      if (NEVER_ISSUED.includes(status)) return absent(`was never issued (${status}). Request another`);
      // The export's own serial number is compared, so one that lagged behind the description is asked for again.
      const known = last?.revision && isSerial(serial, last.revision.id) ? last : undefined;
      if (status === 'REVOKED') {
        const reason = 'the certificate is revoked. Request another, and change the reference';
        const version = known?.revision?.id ?? 'revoked';
        return { reading: { state: 'unusable', version, reason }, revision: known?.revision };
      }
      if (known?.reading.state === 'present') return known;
      const isExportable = described.Type === 'PRIVATE' || described.Options?.Export === 'ENABLED';
      return await exportCertificate(client, arn, isExportable || last?.revision !== undefined);
    } catch (error) {
      if (isError(error, 'ResourceNotFoundException')) return absent();
      throw error;
    }
  },

  /** ACM never returns to a certificate that it has renewed. */
  revisionState: () => Promise.resolve('unseen'),
};
