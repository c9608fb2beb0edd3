import { Option } from 'commander';
import type { CommandDefinition } from './command.ts';

export const injectCommand = (): CommandDefinition => ({
  name: 'inject',
  description: 'Add certferry to the annotated pods of manifests, from standard input to standard output.',
  example: 'certferry inject --image example.com/certferry:0.4.0 -f web.yaml | kubectl apply -f -',
  options: [
    new Option('--image <image>', "certferry's image.").makeOptionMandatory(),
    new Option('--image-pull-policy <policy>', 'Its pull policy.').choices(['Always', 'IfNotPresent', 'Never']),
    new Option('-f, --filename <file>', 'Read this file in place of standard input. It may be repeated.').argParser(
      (file, earlier?: string[]) => [...(earlier ?? []), file],
    ),
    new Option('-n, --namespace <namespace>', 'Where the manifests that name no namespace will be applied.'),
    new Option('--grant', "Also add the Roles that go beyond reading named objects in a workload's namespace."),
  ],
  load: () => import('./inject.ts'),
});
