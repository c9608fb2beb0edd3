import { parseAllDocuments } from 'yaml';
import { ROOT } from './build.ts';
import { output } from './processes.ts';
import { tool } from './tools.ts';

/** The objects of the example chart, with these values under `certferry`. */
export async function renderChart(certferry = {}, namespace = 'shop') {
  const args = ['template', 'web', 'charts/example', '-n', namespace, '-f', '-'];
  const rendered = await output(tool('helm'), args, {
    cwd: ROOT,
    input: JSON.stringify({ certferry }),
    env: { KUBECONFIG: '/nonexistent' },
  });
  const objects = parseAllDocuments(rendered)
    .map((document) => document.toJS())
    .filter(Boolean);
  const all = (kind) => objects.filter((object) => object.kind === kind);
  return { all, pod: all('Deployment')[0].spec.template.spec };
}
