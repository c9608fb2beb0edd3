import { resolve } from 'node:path';
import { describe, expect, it } from 'vitest';
import { OPTIONS } from '../../src/config/reference-options.ts';
import { parseReference } from '../../src/config/parse-reference.ts';
import { AWS_SERVICES, isAws } from '../../src/config/reference.ts';
import { readingOfValue } from '../../src/sidecar/sources/json/fields.ts';
import { readingAt, withPointer } from '../../src/sidecar/sources/json/pointer.ts';
import { leaksIn, secretValue } from '../support/secrets.ts';

const ACM = 'arn:aws:acm:eu-west-1:111122223333:certificate/12345678-1234-1234-1234-123456789012';
const SSM = 'arn:aws-us-gov:ssm:us-gov-west-1:111122223333:parameter/prod/web';
const SECRET = 'arn:aws:secretsmanager:eu-west-1:111122223333:secret:a-AbCdEf';

describe('a reference', () => {
  it.each([
    [ACM, `aws-acm://${ACM}`],
    [`AWS-ACM://${ACM}?region=eu-west-1&optional#tls.crt`, `aws-acm://${ACM}`],
    [SSM, `aws-ssm://${SSM}`],
    ['aws-ssm:///prod/web?version=3&Region=EU-west-1', 'aws-ssm:///prod/web?region=eu-west-1&version=3'],
    ['aws-ssm://web:live?raw', 'aws-ssm://web:live?raw'],
    [`${SECRET}?raw&failover=US-east-1`, `aws-sm://${SECRET}?failover=us-east-1&raw`],
    ['aws-sm://a?optional&base64&match=*.cr?', 'aws-sm://a'],
    ['aws-sm://a?path=/a~1b/c~0/', 'aws-sm://a?path=/a~1b/c~0'],
    ['secret://a?optional&path=/app.json', 'secret://a?path=/app.json&optional'],
    ['/certs//tls.pem?optional', 'file:///certs/tls.pem'],
    ['./tls.pem', `file://${resolve('tls.pem')}`],
    ['..#tls.crt', `file://${resolve('..')}`],
  ])('%s has the label %s, which reads back as the same origin', (text, label) => {
    expect(parseReference(text).label).toBe(label);
    expect(parseReference(label).origin).toEqual(parseReference(text).origin);
  });

  it('keeps the pattern of ?match', () => expect(parseReference('secret://a?match=ca-?.crt').match).toBe('ca-?.crt'));

  it.each([
    ['secret://a?raw', 'does not fit this source. The options of secret:// are optional, base64, match, path'],
    [`${ACM}?failover=us-east-1`, 'The options of aws-acm:// are optional, match, region'],
    ['aws-ssm://a?stage=A', 'the option "stage" does not fit'],
    ['aws-sm://a?failovr=x', 'did you mean "failover"? The options of aws-sm:// are optional,'],
    ['aws-sm://a?failover', '?failover=VALUE'],
    ['aws-sm://a?failover=a,b', 'write a region'],
    [`${SECRET}?failover=eu-west-1`, 'the region of its replica'],
    ['aws-sm://a?raw=true', 'with no value'],
    ['aws-sm://a?path=a.b', '?path=/a/b'],
    ['aws-sm://a?path=/~a', 'as ~0'],
    ['aws-sm://a?path=/a?optional', 'join the others with "&"'],
    ['aws-sm://a?match=*#b', 'keep one'],
    ['aws-ssm://prod/web', 'write aws-ssm:///prod/web'],
    ['aws-ssm:///prod/?version=2', 'one parameter'],
    ['aws-ssm:///prod/?path=/a', 'one parameter'],
    ['aws-ssm:///prod//', 'empty level'],
    ['aws-ssm://prod/', 'starts with a slash'],
    ['arn:aws:ssm:eu-west-1:111122223333:parameter/prod/', 'no ARN'],
    ['aws-ssm://a?version=live', 'NAME:LABEL'],
    ['aws-ssm://a:1?version=2', 'remove ?version'],
    ['aws-acm://example.com', "not a certificate's ARN"],
    [`aws-sm://${ACM}`, 'write aws-acm://ARN'],
    ['arn:aws:iam::111122223333:role/a', 'ROLE_ARN'],
    ['tls.pem', './PATH'],
    ['constructor://a', 'unknown kind of source'],
  ])('%s is refused', (text, message) => expect(() => parseReference(text)).toThrow(message));

  it('counts every AWS scheme as AWS, so that roles are kept apart', () => {
    expect(Object.keys(OPTIONS).filter((scheme) => scheme.startsWith('aws'))).toEqual([...AWS_SERVICES]);
    expect([SECRET, SSM, ACM].map((arn) => isAws(parseReference(arn).origin))).toEqual(AWS_SERVICES.map(() => true));
  });
});

const textsOf = ({ fields }) => Object.fromEntries([...fields].map(([name, bytes]) => [name, `${bytes}`]));

describe('a value that is not a JSON object', () => {
  const secret = secretValue();
  const json = JSON.stringify({ user: secret });

  it.each([
    [`{user:${secret}}`, /lost its double quotes/],
    [json.replaceAll('"', '\\"'), /escaped with backslashes/],
    [JSON.stringify(json), /encoded twice/],
    [`'${json}'`, /single quotes/],
    [`[${json}]`, /a JSON list/],
    ['null\n', /missing/],
    [' ', /white space/],
    [`file://${secret}.json`, /file's address/],
    ['${SECRET_JSON}', /not expanded/],
    [Buffer.from(json).toString('base64'), /base64/],
  ])('names the slip in %j without quoting it', (value, slip) => {
    const reading = readingOfValue('prod/db', '1', value, {});
    expect(reading.unstructured.likelyMistake).toMatch(slip);
    expect(leaksIn(reading.unstructured.likelyMistake)).toEqual([]);
    expect(textsOf(reading)).toEqual({ db: value });
  });

  it('is marked with no slip if it is an ordinary value, and not at all with ?raw', () => {
    expect(readingOfValue('a', '1', secret, {}).unstructured).toEqual({});
    expect(readingOfValue('a', '1', json, {}).unstructured).toBeUndefined();
    expect(readingOfValue('a', '1', 'null', { raw: true }).unstructured).toBeUndefined();
  });

  it('is refused if it is an object in single quotes, unless ?raw is set', () => {
    expect(readingOfValue('a', '1', "{'a': 1}", {}).reason).toMatch(/single quotes.*\?raw/);
    expect(textsOf(readingOfValue('a', '1', "{'a': 1}", { raw: true }))).toEqual({ a: "{'a': 1}" });
  });
});

describe('?path', () => {
  const json = '\ufeff{"db": {"id": 12345678901234567890, "a/b": {"c": "d"}}, "all": [1, {"e": "f"}], "s": "x"}\r\n';
  function read(text, value = json) {
    const { origin } = parseReference(text);
    const stored = { state: 'present', version: '1', fields: new Map([['app.json', Buffer.from(value)]]) };
    return readingAt(origin.pointer, origin, stored);
  }

  it.each([
    ['aws-sm://a?path=/db', { id: '12345678901234567890', 'a/b': '{"c": "d"}' }],
    ['aws-ssm://a?path=/db/a~1b', { c: 'd' }],
    ['aws-sm://a?path=/all/1', { e: 'f' }],
    ['aws-sm://a?path=/all&raw', { all: '[1, {"e": "f"}]' }],
    ['secret://a?path=/app.json/all/1', { e: 'f' }],
    ['./package.json?path=/all/1', { e: 'f' }],
    ['./src?path=/app.json/all/1', { e: 'f' }],
  ])('reads %s', (text, fields) => expect(textsOf(read(text))).toEqual(fields));

  it.each([
    ['aws-sm://a?path=/DB', 'the value has no key "DB". It has "db", "all", "s"'],
    ['aws-sm://a?path=/s', 'add #FIELD'],
    ['aws-sm://a?path=/all&optional', 'a JSON list'],
    ['secret://a?path=/db', "starts with a field's name"],
    ['aws-sm://a?path=/db&optional', 'lost its double quotes', '{db:{a:b}}'],
    ['./package.json?path=/', 'not UTF-8', Buffer.from('{"a": "Zoë"}', 'latin1')],
  ])('refuses %s', (text, reason, value) => expect(read(text, value).reason).toContain(reason));

  it('lets ?optional forgive a missing key', () => {
    expect(read('aws-sm://a?path=/db/none&optional')).toEqual({ state: 'absent' });
  });

  const stored = { state: 'present', version: '1', fields: new Map([['a', Buffer.from(json)]]) };

  it("keeps what ?failover knows of a version, which stops a restart from taking a replica's older one", () => {
    const { origin } = parseReference('aws-sm://a?path=/db&failover=us-west-2');
    const replicated = { createdAt: 5, fromReplica: true, isRollback: false };
    expect(readingAt(origin.pointer, origin, { ...stored, replicated }).replicated).toEqual(replicated);
  });

  it('passes on the refresh that a mounted source came with', async () => {
    const { origin } = parseReference('./src?path=/a/db');
    const source = { round: async (observer) => observer.read(stored, 7, 'the mark') };
    const reads = [];
    await withPointer(source, origin.pointer, origin).round({ read: (_, ...rest) => reads.push(rest) });
    expect(reads).toEqual([[7, 'the mark']]);
  });
});
