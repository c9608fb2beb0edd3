import { expect, it } from 'vitest';
import { containerStartTicks, findByName } from '../../src/sidecar/notify/target.ts';
import { renderTable, wantsColour } from '../../src/lib/text-table.ts';
import { sessionName } from '../../src/sidecar/sources/aws/pod-credentials.ts';
import { leaksIn, secretValue } from '../support/secrets.ts';
import { newKey } from '../support/certs.ts';

const OWN = 7;
const tableOf = (...rows) =>
  new Map(
    [[1, 0, 'pause', '/pause'], [OWN, 0, 'certferry', 'certferry'], ...rows].map(([pid, parent, comm, line]) => [
      pid,
      { pid, parent, comm, argv: line.split(' '), startTicks: pid },
    ]),
  );

it('finds Node by its first argument, and passes over every certferry and its hooks', () => {
  const table = tableOf(
    [20, 0, 'MainThread', '/usr/bin/node server.js'],
    [30, 0, 'MainThread', '/nodejs/bin/node --lite-mode /usr/local/bin/certferry check'],
    [31, OWN, 'MainThread', 'node hook.js'],
  );
  expect(findByName('node', table, OWN).pid).toBe(20);
  expect(() => findByName('certferry', table, OWN)).toThrow(/no process/);
});

it('does not confuse long names that start alike', () => {
  const table = tableOf(
    [20, 0, 'payment-service', 'payment-service-a'],
    [30, 0, 'payment-service', 'payment-service-b: master'],
  );
  expect(['a', 'b'].map((end) => findByName(`payment-service-${end}`, table, OWN).pid)).toEqual([20, 30]);
});

it('dates a container from its entrypoint, and a daemon from its own start', () => {
  const table = tableOf([20, 0, 'sh', 'sh start'], [25, 20, 'app', 'app'], [30, 1, 'daemon', 'daemon']);
  expect([25, 30].map((pid) => containerStartTicks(table.get(pid), table, OWN))).toEqual([20, 30]);
});

it('makes a valid session name that keeps the end of a long pod name', () => {
  expect(sessionName({ POD_NAMESPACE: 'shop', POD_NAME: `${'web/é'.repeat(40)}-7d4b9-x2k4q` })).toMatch(
    /^(?=[\w+=,.@-]{64}$)certferry\.shop\.web.*-7d4b9-x2k4q$/,
  );
});

it('colours a table only for a terminal, and keeps it aligned', () => {
  const table = (colour) => renderTable(['A', 'B'], [[{ text: 'long', colour: 'red' }, 'x\x1b']], colour);
  expect(table(false)).toBe('A     B\nlong  x?\n');
  expect(table(true).split('\n')[1]).toBe('\x1b[31mlong\x1b[39m  x?');
  expect([{}, { isTTY: true, hasColors: () => true }].map((stream) => Boolean(wantsColour(stream)))).toEqual([
    false,
    true,
  ]);
});

it('has a leak check that notices a value, its base64 and a private key', () => {
  const value = secretValue();
  const leaks = [value, btoa(`a${value}`), newKey('ed25519'), 'harmless'].map((text) => leaksIn(text).length > 0);
  expect(leaks).toEqual([true, true, true, false]);
});
