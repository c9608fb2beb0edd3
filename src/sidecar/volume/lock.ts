// One writer for a folder. The lock is an abstract socket: the pod's containers share it, it needs no room on the
// volume, and the kernel frees it however its holder ends. `status` asks the holder through it.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { basename, dirname } from 'node:path';
import { codeOf } from '../../lib/errors.ts';
import { realDisk } from './disk.ts';
import { FOLDER_MODE } from './layout.ts';

/** Containers may mount the volume at different paths, and DIR itself may be deleted and made anew. */
function identityOf(dir: string): string {
  try {
    const parent = statSync(dirname(dir));
    const own = statSync(dir, { throwIfNoEntry: false });
    return own && own.dev !== parent.dev ? `${own.dev}:${own.ino}` : `${parent.dev}:${parent.ino}/${basename(dir)}`;
  } catch {
    return dir;
  }
}

export function lockAddress(dir: string): string {
  // Versions of Node differ on whether they pad the name, so it fills the whole address.
  return `\0certferry-${createHash('sha256').update(identityOf(dir)).digest('hex')}`.padEnd(107, '-');
}

/** Gives the listening socket, or nothing if another process holds the lock. */
export async function lockFolder(dir: string): Promise<Server | undefined> {
  try {
    realDisk.makeFolder(dirname(dir), FOLDER_MODE);
  } catch {
    // The first write says what is wrong with the volume.
  }
  const server = createServer().unref();
  try {
    await once(server.listen(lockAddress(dir)), 'listening');
  } catch (error) {
    // Where there are no abstract sockets, delivering files matters more than the lock.
    if (codeOf(error) === 'EADDRINUSE') return undefined;
  }
  return server;
}
