// PEM as people store it: with any line ends, escaped line breaks or none, and text around the blocks.
import { fromBase64 } from '../lib/base64.ts';
import { Fault } from '../lib/errors.ts';

export interface PemBlock {
  /** The label without its spaces, such as RSAPRIVATEKEY. */
  readonly type: string;
  readonly der: Buffer;
  /** The cipher and IV of a key that is encrypted in OpenSSL's traditional way. */
  readonly dekInfo?: string;
}

const MARKER = /-----(BEGIN|END)([A-Z0-9#.]{1,40})(?=-----)/g;
// How a certificate or a key starts. Outside a block, it is one whose markers are lost or misspelt.
const STRAY_BASE64 = /MI[G-I][A-Za-z\d+/]{150}/;
const DEK_HEADER = /^Proc-Type:4,ENCRYPTEDDEK-Info:(AES-\d{3}-CBC,[\dA-Fa-f]{32}|DES-EDE3-CBC,[\dA-Fa-f]{16})/;

const damaged = (cause: string): Fault => new Fault('refused', `its PEM is damaged: ${cause}`, 'ValueDamaged');

/** White space carries no meaning in PEM, so what became of the line breaks does not matter once all of it is gone. */
function compact(text: string): string {
  if (!text.includes('\\')) return text.replace(/\s+/g, '');
  return text.replace(/\\+([nrt]|\/)?|\s+/g, (match, escaped?: string) =>
    escaped === '/' ? '/' : escaped || !match.startsWith('\\') ? '' : match,
  );
}

function toBlock(type: string, body: string): PemBlock {
  const header = DEK_HEADER.exec(body);
  if (!header && body.startsWith('Proc-Type')) {
    throw new Fault(
      'refused',
      'its key is encrypted with an unsupported cipher. Export it with AES',
      'ValueUnsupported',
    );
  }
  const der = fromBase64(body.slice(header?.[0].length));
  if (!der?.length) throw damaged('the text between BEGIN and END is not base64');
  return { type, der, dekInfo: header?.[1] };
}

/** The blocks in a text, whatever surrounds them. Half a block is an error: it means that something is missing. */
export function* pemBlocks(original: string, onStrayBase64?: () => void): Generator<PemBlock> {
  const text = compact(original);
  let outside = 0;
  const skipTo = (end: number): void => {
    if (STRAY_BASE64.test(text.slice(outside, end))) onStrayBase64?.();
  };
  let open: { type: string; start: number } | undefined;
  for (const { 0: marker, 1: edge, 2: type = '', index } of text.matchAll(MARKER)) {
    if (edge === 'BEGIN' && !open) {
      skipTo(index);
      open = { type, start: index + marker.length + 5 };
    } else if (edge === 'END' && open?.type === type) {
      yield toBlock(type, text.slice(open.start, index));
      open = undefined;
      outside = index;
    } else {
      throw damaged(open ? 'a BEGIN line has no matching END line' : 'an END line has no BEGIN line');
    }
  }
  if (open) throw damaged('a BEGIN line has no END line, so the value was probably cut short');
  skipTo(text.length);
}

export const hasStrayBase64 = (text: string): boolean => STRAY_BASE64.test(compact(text));

export function looksLikePem(bytes: Buffer): boolean {
  return bytes.includes('-----BEGIN') || bytes.includes('-----END');
}

export function toPem(label: string, der: Buffer, headers = ''): string {
  return `-----BEGIN ${label}-----\n${headers}${der.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`;
}
