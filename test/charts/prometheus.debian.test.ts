import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../support/build.ts';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { renderChart } from '../support/helm.ts';
import { renderInjector } from '../support/injector.ts';
import { describeIf } from '../support/needs.ts';
import { output } from '../support/processes.ts';
import { PROMTOOL } from '../support/prometheus.ts';
import { scene } from '../support/scene.ts';
import { hasTool } from '../support/tools.ts';

const DAY = 86_400;

const alertTest = (series, time, alert) => ({
  interval: '1m',
  input_series: Object.entries(series).map(([series, values]) => ({ series, values })),
  promql_expr_test: [
    {
      expr: 'sum by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: time,
      exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
    },
  ],
});

async function expectRulesToPass(stage, rules, tests) {
  fs.writeFileSync(stage.path('rules.yaml'), JSON.stringify(rules));
  fs.writeFileSync(stage.path('tests.yaml'), JSON.stringify({ rule_files: ['rules.yaml'], tests }));
  const promtool = (...args) => output(PROMTOOL, args, { cwd: stage.path() });
  expect(await promtool('check', 'rules', 'rules.yaml')).toContain(`${rules.groups[0].rules.length} rules found`);
  expect(await promtool('test', 'rules', 'tests.yaml')).toContain('SUCCESS');
}

describeIf(fs.existsSync(PROMTOOL) && hasTool('helm'), 'promtool or helm is missing')(
  'promtool (apt-get install prometheus)',
  () => {
    async function realMetrics(stage) {
      const source = stage.folder(tlsFields(issue(), newCa()), 'odd"\\name').reference;
      const sidecar = await stage.run({
        config: stage.config({ web: { source, reloadCommand: 'true', rename: 'absent=other' } }),
      });
      await sidecar.settled('web');
      return (await sidecar.get('/metrics')).body;
    }

    it('accepts the metrics', async () => {
      expect(await output(PROMTOOL, ['check', 'metrics'], { input: await realMetrics(scene()) })).toBe('');
    });

    it("sees the injector's alerts fire when it is down or cannot be called, and not for one replica", async () => {
      const stage = scene();
      const chart = await renderInjector({ certferry: { alerts: { enabled: true }, podMonitor: { enabled: true } } });
      const ofWebhook = (kind) => chart.all(kind).find(({ metadata }) => metadata.name.endsWith('-webhook'));
      const { namespace, name } = ofWebhook('PodMonitor').metadata;
      const up = (pod) => `up{job="${namespace}/${name}",pod="${pod}"}`;
      const refused = (type) =>
        `apiserver_admission_webhook_rejection_count{name="pods.injector.certferry",error_type="${type}"}`;
      const tests = [
        [{ [up('a')]: '1+0x10', [up('b')]: '0+0x10', [refused('no_error')]: '0+1x10' }],
        [{ [up('a')]: '0+0x10' }, 'CertferryInjectorDown'],
        [{}, 'CertferryInjectorDown'],
        [{ [up('a')]: '1+0x10', [refused('calling_webhook_error')]: '0+1x10' }, 'CertferryInjectorUnreachable'],
      ].map(([series, alert]) => alertTest(series, '9m', alert));
      await expectRulesToPass(stage, ofWebhook('PrometheusRule').spec, tests);
    });

    it('sees an alert fire when refreshMounts does not watch, or is gone', async () => {
      const certferry = { alerts: { enabled: true }, podMonitor: { enabled: true } };
      const chart = await renderInjector({ certferry, refreshMounts: true });
      const named = (kind, end) => chart.all(kind).find(({ metadata }) => metadata.name.endsWith(end));
      const jobOf = (end) => `{job="injector/${named('PodMonitor', end).metadata.name}"}`;
      const up = { [`up${jobOf('-webhook')}`]: '1+0x15' };
      const watching = `certferry_refresh_mounts_watching${jobOf('-refresh-mounts')}`;
      await expectRulesToPass(scene(), named('PrometheusRule', '-webhook').spec, [
        alertTest({ ...up, [watching]: '1+0x15' }, '14m'),
        alertTest({ ...up, [watching]: '0+0x15' }, '14m', 'CertferryRefreshMountsDown'),
        alertTest(up, '14m', 'CertferryRefreshMountsDown'),
      ]);
    });

    it('sees each alert fire for a fault that lasts, and none for a healthy pod or a passing fault', async () => {
      const stage = scene();
      const chart = await renderChart({ alerts: { enabled: true }, podMonitor: { enabled: true } });
      const [[{ spec: rules }], [monitor]] = [chart.all('PrometheusRule'), chart.all('PodMonitor')];
      expect(chart.all('Deployment')[0].spec.template.metadata.labels).toMatchObject(monitor.spec.selector.matchLabels);
      const metrics = await realMetrics(stage);
      for (const name of JSON.stringify(rules).match(/certferry_\w+/g)) expect(metrics).toContain(`\n${name}`);

      const healthy = {
        'certificate_expiration_timestamp_seconds{kind="leaf",': `${20 * DAY}+0x30`,
        'certificate_not_before_timestamp_seconds{kind="leaf",': `${-70 * DAY}+0x30`,
        'source_last_success_timestamp_seconds{': '0+60x30',
        'refusals_total{': '0+0x30',
        'bundle_settled{': '1+0x30',
        'config_ok{': '1+0x30',
      };
      const refusal = { 'refusals_total{': '0+0x19 1+0x10' };
      const condition = (type, reason, values = '1+0x30', status = 'False') => ({
        [`bundle_condition{type="${type}",status="${status}",reason="${reason}",`]: values,
      });
      const evidence = (kind, result, values = '1+0x30') => ({
        [`bundle_evidence{kind="${kind}",result="${result}",port="443",`]: values,
      });
      const lately = '_x26 1+0x4';
      const cases = [
        [{}, undefined],
        [refusal, undefined],
        [{ 'certificate_expiration_timestamp_seconds{kind="leaf",': `${10 * DAY}+0x30` }, 'CertferryExpiringSoon'],
        [{ 'source_last_success_timestamp_seconds{': '0+0x30' }, 'CertferrySourceStale'],
        // The refusal is over, and something else holds the bundle up.
        [{ ...refusal, 'bundle_settled{': '1+0x19 0+0x10', ...condition('Accepted', 'SetAccepted', '1+0x30', 'True') }],
        [{ 'bundle_settled{': '0+0x30' }, 'CertferryNotSettled'],
        [{ 'bundle_held{': '1+0x30' }, 'CertferryChangeHeld'],
        [{ 'bundle_held{': '0+0x24 1+0x6' }, undefined],
        [condition('Proven', 'RolledBack', lately), 'CertferryRolledBack'],
        [condition('Proven', 'OnTrial', '1+0x30', 'Unknown'), undefined],
        [
          {
            'certificate_expiration_timestamp_seconds{kind="served",': `${DAY}+0x30`,
            'certificate_not_before_timestamp_seconds{kind="served",': `${-89 * DAY}+0x30`,
          },
          'CertferryExpiringSoon',
        ],
        [{ 'config_ok{': '0+0x30' }, 'CertferryConfigRefused'],
        ...[
          ['Read', 'SourceForbidden', 'CertferryReadFailing'],
          ['Accepted', 'KeyMismatch', 'CertferryChangeRefused'],
          ['Published', 'InternalError', 'CertferryCaNotPublished'],
          ['Written', 'ServedLeafExpired', 'CertferryFilesUnusable'],
          ['Written', 'NoFiles', undefined],
          ['Notified', 'ProcessNotFound', 'CertferryReloadFailing'],
          ['Verified', 'OtherLeafServed', 'CertferryReloadFailing'],
        ].flatMap(([type, reason, alert]) => [[condition(type, reason), alert], [condition(type, reason, lately)]]),
        [
          { ...evidence('handshake', 'old'), ...condition('Verified', 'ListenerNotReloaded') },
          'CertferryOldValueInUse',
        ],
        [{ ...evidence('ca-list', 'old'), ...condition('Verified', 'OldCasAccepted') }, 'CertferryOldValueInUse'],
        [evidence('handshake', 'old', lately)],
        [{ ...evidence('handshake', 'new'), ...evidence('reload', 'old'), ...evidence('signal', 'unknown') }],
        // A crashing application: the reason never lasts, but the fault does.
        [
          {
            ...condition('Notified', 'ProcessGone', '1 stale '.repeat(15)),
            ...condition('Verified', 'NotListening', 'stale 1 '.repeat(15)),
          },
          'CertferryReloadFailing',
        ],
        [{ 'bundle_warning{reason="RenameUnused",': '1+0x30' }, 'CertferryBundleWarning'],
        [{ 'bundle_warning{reason="RenewalOverdue",': '1+0x30' }, undefined],
        [{ 'up{': '0+0x30' }, 'CertferrySidecarDown'],
        [{ 'up{': '1+0x25 0+0x5' }, undefined],
      ];
      const job = `${monitor.metadata.namespace}/${monitor.metadata.name}`;
      const inJob = ([start, values]) => [`${start === 'up{' ? '' : 'certferry_'}${start}job="${job}"}`, values];
      const tests = cases.map(([fault, alert]) =>
        alertTest(Object.fromEntries(Object.entries({ ...healthy, ...fault }).map(inJob)), '28m', alert),
      );
      const names = rules.groups[0].rules.map(({ alert }) => alert).sort();
      expect([...new Set(cases.flatMap(([, alert]) => alert ?? []))].sort()).toEqual(names);
      expect(
        fs
          .readFileSync(join(ROOT, 'docs/tasks/monitor.md'), 'utf8')
          .match(/\bCertferry\w+/g)
          .sort(),
      ).toEqual(names);
      await expectRulesToPass(stage, rules, tests);
    });
  },
);
