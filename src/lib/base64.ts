/** Decodes base64 that may be wrapped or unpadded. `Buffer.from` alone would accept any junk. */
export function fromBase64(text: string): Buffer | undefined {
  const digits = text.replace(/\s+/g, '').replace(/==?$/, '');
  if (digits.length % 4 === 1 || /[^\w+/-]/.test(digits)) return undefined;
  return Buffer.from(digits, 'base64');
}
