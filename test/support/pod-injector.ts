// The injector's chart in a cluster with real pods. It gets a namespace of its own, and serves only the test's.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './build.ts';
import { clusterNamespace, required } from './cluster.ts';
import { followPage } from './pages.ts';
import { output, until } from './processes.ts';

const RELEASE = 'certferry';
const EXAMPLE = 'docs/examples/web.yaml';
export const INJECTOR_PODS = 'app.kubernetes.io/name=certferry-injector';

/** Makes the injector's namespace. All that a release in it leaves outside goes at the end of the test. */
async function injectorHome({ stage, cluster }) {
  const home = await clusterNamespace({ eavesdrop: true });
  const helm = (...args) =>
    output('helm', ['--kubeconfig', home.kubeconfig, '--namespace', home.name, ...args], { cwd: ROOT });
  stage.after(async () => {
    for (const release of (await helm('list', '--short')).split('\n').filter(Boolean)) await helm('uninstall', release);
    await home.remove();
  });
  const [, repository, tag] = /^(.*):([^:]+)$/.exec(required('TEST_IMAGE'));
  const values = [
    `certferry.image.repository=${repository}`,
    `certferry.image.tag=${tag}`,
    `namespaces[0]=${cluster.name}`,
  ];
  return { home, helm, flags: values.map((value) => `--set-string=${value}`) };
}

/** Takes a podScene, and `helm install` flags. Gives the injector's namespace, and `upgrade`. */
export async function installInjector(scene, ...more) {
  const { home, helm, flags } = await injectorHome(scene);
  const upgrade = (...changes) =>
    helm('upgrade', '--install', RELEASE, 'charts/injector', '--wait', ...flags, ...more, ...changes);
  await upgrade();
  return { home, upgrade };
}

/**
 * Takes a podScene, and follows a page that installs the injector with `--namespace certferry`.
 * The page's images become the test's, and the current namespace, which the page may call `shop`, is the scene's.
 */
export async function followInjectorPage(scene, page, { adapt = (text) => text } = {}) {
  const { stage, cluster } = scene;
  const { home, flags } = await injectorHome(scene);
  const config = JSON.parse(await cluster.kubectl(['config', 'view', '--minify', '--flatten', '-o', 'json']));
  config.contexts[0].context.namespace = cluster.name;
  writeFileSync(stage.path('page.kubeconfig'), JSON.stringify(config), { mode: 0o600 });
  const inCluster = (text) =>
    adapt(text)
      .replaceAll('\\\n', '')
      // The last value of a flag counts.
      .replace(/^helm (install|upgrade) [^#\n]*injector\b[^#\n]*/gm, (line) => `${line} '${flags.join("' '")}' `)
      .replace(/(--namespace|-n) certferry\b/g, `$1 ${home.name}`)
      .replace(/\bshop\b/g, cluster.name)
      // The test's image may be tagged `latest`, which would be pulled.
      .replace(
        /^([ -]*)image: nginx\b.*/gm,
        (_, lead) =>
          `${lead}image: ${required('TEST_NGINX_IMAGE')}\n${' '.repeat(lead.length)}imagePullPolicy: IfNotPresent`,
      );
  return { home, ...followPage(stage, page, { adapt: inCluster, env: { KUBECONFIG: stage.path('page.kubeconfig') } }) };
}

const readExample = () => readFileSync(join(ROOT, EXAMPLE), 'utf8');

/** The manual's example, with the test's nginx. That may be tagged `latest`, which would be pulled. */
export const exampleManifest = () =>
  readExample().replace(
    /^( +)image: nginx.*/m,
    `$1image: ${required('TEST_NGINX_IMAGE')}\n$1imagePullPolicy: IfNotPresent`,
  );

/** Puts that where a page's commands expect it, and gives its text. */
export function saveExample(page, change = (text) => text) {
  mkdirSync(page.path('docs/examples'), { recursive: true });
  writeFileSync(page.path(EXAMPLE), change(exampleManifest()));
  return exampleManifest();
}

/** Has the API server admit `pod` as a dry run, again and again on several connections, until it is stopped. */
export async function admissionLoad({ stage, cluster }, pod) {
  const proxy = stage.launch('kubectl', ['--kubeconfig', cluster.kubeconfig, 'proxy', '--port=0']);
  const address = await until('kubectl proxy', () => /127\.0\.0\.1:\d+/.exec(proxy.stdout)?.[0]);
  const url = `http://${address}/api/v1/namespaces/${cluster.name}/pods?dryRun=All`;
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(pod) };
  const load = { admitted: 0, failures: [] };
  let running = true;
  async function send() {
    while (running) {
      const answer = await (await fetch(url, request)).json();
      if (answer.metadata.annotations?.['certferry/injected']) load.admitted++;
      else load.failures.push(answer.message ?? 'admitted without a sidecar');
    }
  }
  const senders = Promise.all([send(), send()]);
  const stop = () => ((running = false), senders);
  stage.after(stop);

  function more(count) {
    const goal = load.admitted + count;
    return until(`${count} more admissions`, () => load.admitted >= goal || load.failures.length > 0, {
      timeout: 120_000,
    });
  }
  return Object.assign(load, { stop, more });
}
