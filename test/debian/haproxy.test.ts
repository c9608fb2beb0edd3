import fs from 'node:fs';
import { expect, it } from 'vitest';
import { describeIf } from '../support/needs.ts';
import { scene } from '../support/scene.ts';
import { rotateUnder } from '../support/web-servers.ts';

const HAPROXY = '/usr/sbin/haproxy';

describeIf(fs.existsSync(HAPROXY), 'haproxy is missing')('HAProxy (apt-get install haproxy)', () => {
  it('serves the combined file and reloads on SIGUSR2', async () => {
    const stage = scene();
    await rotateUnder(stage, 'HAProxy', HAPROXY, (port) => {
      const frontend = [
        'frontend web',
        'mode http',
        'timeout client 5s',
        `bind 127.0.0.1:${port} ssl crt ${stage.dir}/tls-combined.pem`,
      ];
      fs.writeFileSync(stage.path('haproxy.cfg'), `global\nmaxconn 100\n${frontend.join('\n')}\n`);
      return ['-W', '-db', '-f', stage.path('haproxy.cfg')];
    });
    const files = stage.files();
    expect(files['tls-combined.pem']).toBe(files['tls.crt'] + files['tls.key']);
  });
});
