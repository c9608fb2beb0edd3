import { testRows } from '../support/servers/matrix.ts';

testRows('nginx', 'haproxy', 'httpd', 'caddy');
