// The recipe of docs/tasks/trust-a-private-ca.md. No test reaches a public site, so the public roots are looked for
// in what each client loads, and the private CA comes after them in the file.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { ROOT } from '../../support/build.ts';
import { issue, newCa } from '../../support/certs.ts';
import { NODE } from '../../support/image.ts';
import { injected } from '../../support/injection.ts';
import { mayRead } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';
import { blocksOf } from '../../support/pages.ts';
import { kubeScene } from '../../support/places.ts';
import { output } from '../../support/processes.ts';
import { tool } from '../../support/tools.ts';

const bodiesIn = (pem) => [...pem.matchAll(/-\n([^-]+)-----END/g)].map(([, body]) => body.replace(/\s/g, ''));

async function serve(stage, ca) {
  const { cert, key } = issue({ issuer: ca });
  const server = createServer({ cert, key }, (_, response) => response.end('200\n'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stage.after(() => server.close().closeAllConnections());
  return `https://localhost:${server.address().port}/`;
}

needs('kube-apiserver', 'java')('trusting a private CA beside the public roots', () => {
  it('works for curl, Node and Java, and for no other private CA', async () => {
    const { stage, namespace } = await kubeScene({ rules: [mayRead('configmaps', 'our-root')] });
    const ca = newCa('our root');
    await namespace.putConfigMap('our-root', { 'ca.crt': ca.cert });
    const [annotations, { env }] = blocksOf('docs/tasks/trust-a-private-ca.md').map(({ text }) => parse(text));
    const pod = { metadata: { annotations }, spec: { containers: [{ name: 'app', image: 'app', env }] } };
    const { app, variables } = await injected(pod, { workload: { kind: 'deployment', name: 'web' } });
    expect((await stage.once('init', { env: variables })).code).toBe(0);

    const [{ mountPath }] = app.volumeMounts;
    const options = { env: { PATH: process.env.PATH } };
    for (const { name, value } of env) options.env[name] = value.replaceAll(mountPath, stage.dir);
    const clients = [
      (url) => output('curl', ['-q', '-sS', url], options),
      (url) =>
        output(NODE, ['-e', 'fetch(process.argv[1]).then(({ status }) => console.log("" + status))', url], options),
      (url) => output(tool('java'), [join(ROOT, 'test/support/Fetch.java'), url], options),
    ];
    const [ours, stranger] = [await serve(stage, ca), await serve(stage, newCa('another root'))];
    const answers = await Promise.all(clients.map((client) => client(ours)));
    expect(answers.map((answer) => answer.split('\n')[0])).toEqual(['200', '200', '200']);
    for (const client of clients) await expect(client(stranger)).rejects.toThrow(/certificat/i);

    const publicRoots = await output(NODE, ['-p', 'tls.rootCertificates.join("\\n")']);
    const expected = bodiesIn(publicRoots + ca.cert);
    expect(expected.length).toBeGreaterThan(100);
    expect(bodiesIn(stage.files()['ca.crt'])).toEqual(expected);
    expect(answers[2].trim().split('\n').slice(1).sort()).toEqual(expected.toSorted());
  });
});
