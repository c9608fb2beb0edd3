import { Option } from 'commander';
import type { CommandDefinition } from './command.ts';

export const refreshMountsCommand = (): CommandDefinition => ({
  name: 'refresh-mounts',
  description: "Have the kubelet update injected pods' mounted Secrets at once. The injector's chart runs this.",
  example: 'certferry refresh-mounts --namespaces shop,search',
  options: [
    new Option('--namespaces <names>', 'The namespaces to serve. Unset, all.'),
    new Option('--health-listen <address>', 'The HTTP address of /healthz, /readyz and /metrics.').default(':9754'),
    new Option('--log-level <level>', 'trace, debug, info, warn, error, fatal or silent.').default('info'),
  ],
  load: () => import('./refresh-mounts.ts'),
});
