// Calls URL again and again, each time with the files of the moment, and prints the leaf that it used or the failure.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, realpathSync } from 'node:fs';
import { get } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';

for (;;) {
  const generation = realpathSync('/etc/tls/..data');
  const [cert, key, ca] = ['tls.crt', 'tls.key', 'ca.crt'].map((name) => readFileSync(`${generation}/${name}`));
  try {
    const [reply] = await once(get(process.env.URL, { cert, key, ca, agent: false }), 'response');
    const { statusCode } = reply.resume();
    const outcome = statusCode === 200 ? { serial: new X509Certificate(cert).serialNumber } : { failure: statusCode };
    console.log(JSON.stringify(outcome));
  } catch (error) {
    console.log(JSON.stringify({ failure: error.code }));
  }
  await sleep(100);
}
