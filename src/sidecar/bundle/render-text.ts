// Templates and secrets.env: fields as text inside other files.
import { isUtf8 } from 'node:buffer';
import type { Filter, Template } from '../../config/spec.ts';
import type { Fields } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { enforce, type Budget } from '../../lib/limits.ts';
import { refuse } from './inputs.ts';

const shellQuote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** Pure ASCII, so that Java reads it the same as Latin-1 and as UTF-8. */
const propertiesEscape = (text: string): string =>
  text.replace(/([\\=:#! ])|[^ -~]/g, (character, plain?: string) =>
    plain ? `\\${plain}` : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** All but RFC 3986's unreserved characters, so that the text is safe in any part of a URL. */
const urlEscape = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);

const TEXT_FILTERS = {
  json: JSON.stringify,
  properties: propertiesEscape,
  shell: shellQuote,
  url: urlEscape,
} as const;

function applyFilter(bytes: Buffer, filter: Filter, field: string): Buffer {
  enforce('valueBytes', bytes.length);
  if (filter === 'base64') return Buffer.from(bytes.toString('base64'));
  if (!isUtf8(bytes) || (filter === 'shell' && bytes.includes(0))) {
    throw refuse(
      `the field ${quote(field)} is binary, which the filter "${filter}" cannot express. Put "base64" first`,
      'FieldNotText',
    );
  }
  return Buffer.from(TEXT_FILTERS[filter](bytes.toString()));
}

export function renderTemplate(template: Template, fields: Fields, budget: Budget): Buffer {
  const render = (part: Template[number]): Buffer => {
    if (typeof part === 'string') return Buffer.from(part);
    const value = fields.get(part.field);
    if (!value) throw refuse(`the bundle has no field ${quote(part.field)}`, 'FieldMissing');
    return part.filters.reduce((bytes, filter) => applyFilter(bytes, filter, part.field), value);
  };
  return Buffer.concat(
    template.map((part) => {
      const bytes = render(part);
      budget.spend('bundleBytes', bytes.length);
      return bytes;
    }),
  );
}

const variableFor = (field: string): string => field.replace(/\W/g, '_').replace(/^\d/, '_$&').toUpperCase();

/** Variables that decide which code a shell, the loader or a language's runtime runs, or how a shell reads its input. */
const STEERING_VARIABLES = [
  /^(PATH|CDPATH|FPATH|HOME|IFS|ENV|SHELL|SHELLOPTS|ZDOTDIR|GLOBIGNORE|POSIXLY_CORRECT|PROMPT_COMMAND|PS[0-4]|BASH(OPTS|PID|_\w+)?)$/,
  // Bash stops reading the file when one of these is set, or gives it a value of its own.
  /^(_|E?UID|PPID|GROUPS|RANDOM|SECONDS|LINENO|OPTIND)$/,
  /^(LD_\w+|DYLD_\w+|GLIBC_TUNABLES|GCONV_PATH|LOCPATH|NLSPATH|OPENSSL_(CONF|ENGINES|MODULES))$/,
  /^(NODE_(OPTIONS|PATH)|PYTHON(PATH|HOME|STARTUP)|PERL5?(LIB|OPT)|RUBY(LIB|OPT)|DOTNET_STARTUP_HOOKS)$/,
  /^(CLASSPATH|JAVA_TOOL_OPTIONS|(JDK)?_JAVA_OPTIONS)$/,
];

export function renderEnv(fields: Fields): Buffer {
  const owners = new Map<string, string>();
  const lines: string[] = [];
  for (const [field, bytes] of fields) {
    if (!isUtf8(bytes) || bytes.includes(0)) continue;
    const variable = variableFor(field);
    if (STEERING_VARIABLES.some((pattern) => pattern.test(variable))) {
      throw refuse(
        `the field ${quote(field)} would be ${variable} in secrets.env, which steers the shell or the programs that it starts. ` +
          'Rename the field, leave it out with ?match or #FIELD, or write the file with a template',
        'EnvNameReserved',
      );
    }
    const owner = owners.get(variable);
    if (owner !== undefined)
      throw refuse(
        `the fields ${quote(owner)} and ${quote(field)} would both be ${variable} in secrets.env`,
        'NameConflict',
      );
    owners.set(variable, field);
    lines.push(`export ${variable}=${shellQuote(bytes.toString())}\n`);
  }
  return Buffer.from(lines.sort().join(''));
}
