import { Option } from 'commander';
import type { CommandDefinition } from './command.ts';

export const webhookCommand = (): CommandDefinition => ({
  name: 'webhook',
  description: 'Serve the admission webhook that adds certferry to annotated pods.',
  example: 'certferry webhook --image example.com/certferry:0.4.0',
  options: [
    new Option('--image <image>', 'The image of the sidecars. No annotation can change it.').makeOptionMandatory(),
    new Option('--image-pull-policy <policy>', 'Its pull policy: Always, IfNotPresent or Never.'),
    new Option('--resources <json>', "The sidecars' requests and limits, as in a container."),
    new Option('--allow-resources', 'Let a pod choose them, with certferry/resources.'),
    new Option('--cert-dir <path>', "The folder of the webhook's own tls.crt and tls.key.").default(
      '/var/run/certferry/certs',
    ),
    new Option('--listen <address>', 'The HTTPS address of /mutate and /validate.').default(':10250'),
    new Option('--health-listen <address>', 'The HTTP address of /healthz, /readyz and /metrics.').default(':9754'),
    new Option('--api-timeout <duration>', 'How long a review waits for each answer of the API server.').default('4s'),
    new Option('--shutdown-delay <duration>', 'How long to go on answering after SIGTERM.').default('10s'),
    new Option('--log-level <level>', 'trace, debug, info, warn, error, fatal or silent.').default('info'),
  ],
  load: () => import('./webhook.ts'),
});
