import { APP_NAMES } from '../apps/known-servers.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { single, type Kind } from './kinds.ts';
import { nearest } from './suggest.ts';

/** Names that people use, and that resemble the wrong row or none. */
const ALSO_KNOWN_AS: Readonly<Record<string, string>> = { apache: 'httpd', apache2: 'httpd', openresty: 'nginx' };

export const appName: Kind<string> = single('name', (text) => {
  const name = text.toLowerCase();
  if (APP_NAMES.includes(name)) return name;
  const near = nearest(name, [...APP_NAMES, ...Object.keys(ALSO_KNOWN_AS)]);
  throw wrongSetting(
    `${quote(text)} is not known; did you mean "${ALSO_KNOWN_AS[near] ?? near}"? The names are ${APP_NAMES.join(', ')}`,
  );
});
