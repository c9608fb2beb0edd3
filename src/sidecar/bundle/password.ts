import type { BundleSpec } from '../../config/spec.ts';
import { decoded, placeOf, refuse, soleField, withoutLineEnd, type Readings } from './inputs.ts';

/** The password of the PKCS#12 outputs. */
export function storePassword(spec: BundleSpec, readings: Readings): string {
  const field = soleField(spec.keystorePasswordFrom, readings);
  if (!field) return 'changeit';
  const password = withoutLineEnd(decoded(field).bytes).toString();
  if (!/^[ -~]{1,1024}$/.test(password)) {
    throw refuse(
      `${placeOf(field)}: Java cannot open a store unless its password is 1 to 1024 printable ASCII characters`,
      'KeystorePasswordInvalid',
    );
  }
  return password;
}
