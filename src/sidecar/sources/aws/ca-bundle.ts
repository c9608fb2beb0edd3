// AWS_CA_BUNDLE. As in the AWS CLI, its CAs replace the public roots.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { createSecureContext, type SecureContext } from 'node:tls';
import { explain, quote } from '../../../lib/errors.ts';
import { failure } from './aws-errors.ts';

export interface Trust {
  readonly secureContext: SecureContext;
  /** For direct connections. A shared agent would reuse a connection that other CAs have vouched for. */
  readonly agent: Agent;
}

let last: { readonly text: string; readonly trust: Trust } | undefined;

function read(file: string): string {
  if (file.includes('-----BEGIN')) throw failure('AwsSettingsWrong', "AWS_CA_BUNDLE holds PEM. Give it a file's path");
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw failure('AwsSettingsWrong', `cannot read AWS_CA_BUNDLE ${quote(file)} (${explain(error)}). Check its mount`);
  }
}

/** Each block is decoded on its own, since OpenSSL silently passes over one that is indented or follows a BOM. */
function certificatesIn(text: string, file: string): string[] {
  const blocks = [...text.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)/g)];
  if (blocks.length === 0) throw failure('AwsSettingsWrong', `AWS_CA_BUNDLE ${quote(file)} holds no PEM certificate`);
  return blocks.map(([, body = ''], index) => {
    try {
      return new X509Certificate(Buffer.from(body.replace(/\\[rn]/g, ''), 'base64')).toString();
    } catch {
      throw failure('AwsSettingsWrong', `certificate ${index + 1} in AWS_CA_BUNDLE ${quote(file)} is damaged`);
    }
  });
}

/** The file is read for each request, so that a mounted bundle can be rotated. */
export function trustIn(file: string): Trust {
  const text = read(file);
  if (text !== last?.text) {
    // A proxy's CA is often an intermediate of the company's root.
    const secureContext = createSecureContext({ ca: certificatesIn(text, file), allowPartialTrustChain: true });
    last = { text, trust: { secureContext, agent: new Agent({ secureContext, keepAlive: true, timeout: 5000 }) } };
  }
  return last.trust;
}
