import { once } from 'node:events';
import { connect } from 'node:net';
import type { Finding } from '../core/data.ts';
import { explain } from '../core/errors.ts';
import { showAddress, type Address } from '../core/spec.ts';

/** Whether something listens at an address. It sends nothing. */
export async function checkReachable(check: string, address: Address, signal: AbortSignal): Promise<Finding> {
  const socket = connect({ host: address.host, port: address.port });
  try {
    await once(socket, 'connect', { signal });
    return { result: 'ok', check, detail: `${showAddress(address)} accepts connections` };
  } catch (error) {
    return {
      result: 'fail',
      check,
      detail: `cannot connect to ${showAddress(address)} (${explain(error)}). Check the application's port`,
    };
  } finally {
    socket.destroy();
  }
}
