// The page "Monitor certferry": real sidecars with real faults, scraped by a real Prometheus.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { startApiServer } from '../support/api-server.ts';
import { HOUR, issue, newCa, newKey, tlsFields } from '../support/certs.ts';
import { renderChart } from '../support/helm.ts';
import { renderInjector } from '../support/injector.ts';
import { newNamespace, writeKubeconfig } from '../support/kube.ts';
import { describeIf } from '../support/needs.ts';
import { followPage } from '../support/pages.ts';
import { PROMETHEUS, podTarget, startPrometheus } from '../support/prometheus.ts';
import { scene } from '../support/scene.ts';
import { hasTool } from '../support/tools.ts';

const dashboardOf = (chart) => {
  const { metadata, data } = chart.all('ConfigMap').find(({ metadata }) => metadata.name.endsWith('-dashboard'));
  const [[file, text]] = Object.entries(data);
  return { labels: metadata.labels, file, ...JSON.parse(text) };
};

/** A sidecar for each state. Some reach theirs only with `spoil`, which also gives the healthy one a change. */
async function startPods(stage) {
  const api = await startApiServer();
  stage.after(() => api.stop());
  const targets = [];
  const ca = newCa();
  const good = () => tlsFields(issue({ issuer: ca }), ca);
  async function start(name, settings = {}, fields = good()) {
    const source = stage.folder(fields, `source-${name}`);
    const all = { source: source.reference, dir: stage.path(name, 'certs'), ...settings };
    const sidecar = await stage.run(all);
    const injected = name === 'healthy' && { __meta_kubernetes_pod_annotationpresent_certferry_injected: 'true' };
    targets.push(podTarget('shop', name, sidecar.port, injected));
    return Object.assign(sidecar, { source });
  }
  async function refusing(name) {
    const sidecar = await start(name);
    await sidecar.settled();
    return () => sidecar.source.set({ ...good(), 'tls.key': newKey() });
  }
  const dir = stage.path('healthy/certs');
  await stage.once('init', { source: stage.folder(good()).reference, dir });
  const app = await stage.app({ dir });
  const healthy = await start('healthy', { process: app.title, verifyAddress: `127.0.0.1:${app.port}` });
  const refuse = await refusing('mismatched');
  // Nothing reloads this application, so its port keeps the first leaf.
  const unreloaded = { dir: stage.path('unreloaded/certs') };
  await stage.once('init', { source: stage.folder(good()).reference, ...unreloaded });
  await start('unreloaded', { verifyAddress: `127.0.0.1:${(await stage.app(unreloaded)).port}` });
  const env = {
    KUBECONFIG: writeKubeconfig(stage.path('kubeconfig'), await (await newNamespace(api.cluster)).account([])),
  };
  await start('forbidden', { source: 'secret://web-tls', env });
  await start('unpublished', { publishCa: 'validatingwebhookconfiguration/web', env });
  await start('deaf', { verifyAddress: `127.0.0.1:${app.port}` });
  await start('warned', { rename: 'absent=other' });
  await start('overdue', {}, tlsFields(issue({ from: Date.now() - 23 * HOUR, to: Date.now() + HOUR })));
  fs.mkdirSync(stage.path('blocked/certs/tls.crt'), { recursive: true });
  await start('blocked');
  const proven = good();
  const health = await stage.server((_, response) => {
    const isProven = fs.readFileSync(stage.path('rolled-back/certs/tls.crt'), 'utf8') === proven['tls.crt'];
    response.writeHead(isProven ? 200 : 500).end();
  });
  const trying = await start('rolled-back', { reloadCommand: 'true', trial: '1s', healthUrl: health.url }, proven);
  await trying.settled();
  const stopping = await start('stopped');
  return {
    targets,
    async spoil() {
      refuse();
      healthy.source.set(good());
      trying.source.set(good());
      await stopping.stop();
      await expect.poll(app.signals).toBeGreaterThan(0);
      await healthy.settled();
    },
  };
}

describeIf(
  fs.existsSync(PROMETHEUS) && hasTool('helm') && hasTool('kube-apiserver'),
  'prometheus, helm or kube-apiserver is missing',
)('Prometheus (apt-get install prometheus)', () => {
  it('raises the alert for each fault, and has data for each query of the dashboard', async () => {
    const stage = scene();
    const page = followPage(stage, 'docs/tasks/monitor.md');
    const values = parse(page.take('Turn it on'));
    const [job] = parse(page.take('Scrape without the operator')).scrape_configs;
    expect(page.unused()).toEqual([]);
    const [chart, injector] = await Promise.all([renderChart(values.certferry), renderInjector(values)]);
    const { targets: sidecars, spoil } = await startPods(stage);

    const discovering = { ...job, kubernetes_sd_configs: undefined, static_configs: sidecars };
    // The operator adds a monitor's relabelings to its own, which are like the page's.
    const { relabelings } = injector.all('PodMonitor').find(({ metadata }) => metadata.name.endsWith('-injected')).spec
      .podMetricsEndpoints[0];
    const added = JSON.parse(JSON.stringify(relabelings).replace(/(source|target)Label/g, '$1_label'));
    // How long each alert waits is tested with promtool.
    const groups = chart.all('PrometheusRule')[0].spec.groups.map((group) => ({
      ...group,
      rules: group.rules.map((rule) => ({ ...rule, for: '0s' })),
    }));
    const jobs = [
      { ...discovering, job_name: 'shop/web-certferry' },
      { ...discovering, job_name: 'injected', relabel_configs: [...job.relabel_configs, ...added] },
    ];
    const prometheus = await startPrometheus(stage, jobs, { groups });
    const [, injectorJob] = /job="(.*?)"/.exec(injector.one('PrometheusRule').spec.groups[0].rules[0].expr);
    const scraped = async (name) => (await prometheus.query(`up{job="${name}"} == 1`)).map(({ pod }) => pod);
    await expect.poll(() => scraped('shop/web-certferry')).toHaveLength(11);
    await expect.poll(() => scraped(injectorJob)).toEqual(['healthy']);
    await spoil();

    const alerts = async () => (await prometheus.get('alerts')).alerts;
    async function alertsByPod() {
      const byPod = {};
      for (const { labels } of await alerts())
        (byPod[labels.pod] ??= []).push(labels.alertname.slice('Certferry'.length));
      return Object.fromEntries(Object.entries(byPod).map(([pod, names]) => [pod, names.sort()]));
    }
    await expect.poll(alertsByPod, { interval: 500, timeout: 60_000 }).toEqual({
      mismatched: ['ChangeRefused', 'NotSettled'],
      unreloaded: ['NotSettled', 'OldValueInUse', 'ReloadFailing'],
      forbidden: ['NotSettled', 'ReadFailing', 'SourceStale'],
      unpublished: ['CaNotPublished', 'NotSettled'],
      deaf: ['NotSettled', 'OldValueInUse', 'ReloadFailing'],
      warned: ['BundleWarning'],
      overdue: ['ExpiringSoon'],
      blocked: ['FilesUnusable', 'NotSettled'],
      'rolled-back': ['ChangeHeld', 'NotSettled', 'RolledBack'],
      stopped: ['SidecarDown'],
    });
    const refused = (await alerts()).find(({ labels }) => labels.pod === 'mismatched');
    expect(refused.annotations.description).toBe('Accepted: KeyMismatch. See "certferry status" in the pod.');

    const { panels, templating } = dashboardOf(chart);
    const [, series, label] = /^label_values\((\w+), (\w+)\)$/.exec(templating.list[1].query);
    expect(await prometheus.get(`label/${label}/values`, { 'match[]': series })).toEqual(['shop']);
    const ask = ({ expr }, namespace = 'shop') =>
      prometheus.query(expr.replaceAll('$namespace', namespace).replaceAll('$__rate_interval', '5m'));
    for (const target of panels.flatMap(({ targets }) => targets)) {
      const values = async () => (await ask(target)).map(({ value }) => value > 0);
      await expect.poll(values, { message: target.expr }).toContain(true);
      // Where there is no sidecar, a panel shows no data, and never a reassuring zero.
      expect(await ask(target, 'elsewhere')).toEqual([]);
    }
    const show = async ({ title, targets }) => [
      title,
      (await Promise.all(targets.map((target) => ask(target)))).flat(),
    ];
    const shown = async () => Object.fromEntries(await Promise.all(panels.map(show)));
    await expect.poll(shown, { interval: 500 }).toMatchObject({
      'Pods not settled': [{ value: 7 }],
      'Sidecars not answering': [{ value: 1 }],
      'Pods with warnings': [{ value: 2 }],
      'First leaf expires in': [{ value: expect.closeTo(3600, -3) }],
      'Pods not settled, by reason': expect.arrayContaining([{ reason: 'KeyMismatch', value: 1 }]),
      Warnings: expect.arrayContaining([expect.objectContaining({ pod: 'warned', reason: 'RenameUnused' })]),
      'Ports that use an old value': expect.arrayContaining([expect.objectContaining({ pod: 'unreloaded' })]),
      'Sets taken back': [{ namespace: 'shop', value: 1 }],
      'Held sets': [expect.objectContaining({ pod: 'rolled-back' })],
      'Slowest last changes': expect.arrayContaining([expect.objectContaining({ pod: 'healthy' })]),
    });
  }, 240_000);

  it('gets a dashboard from each release that Grafana can tell apart, and none unless it is asked for', async () => {
    const dashboard = { enabled: true };
    const [one, other] = (await Promise.all(['a', 'b'].map((name) => renderChart({ dashboard }, name)))).map(
      dashboardOf,
    );
    expect(one.labels).toEqual({ grafana_dashboard: '1' });
    expect(one.uid).toMatch(/^[\w-]{1,40}$/);
    for (const key of ['file', 'uid', 'title']) expect(one[key]).not.toBe(other[key]);
    expect(JSON.stringify((await renderChart()).all('ConfigMap'))).not.toContain('dashboard');
  });
});
