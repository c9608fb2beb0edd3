import { flagOf } from '../../config/settings.ts';

/** What APP came to, in one line. */
export const showAppSettings = (settings: Readonly<Record<string, string>>): string =>
  Object.entries(settings)
    .map(([key, value]) => `${flagOf(key).slice(2)}=${value}`)
    .join(', ');
