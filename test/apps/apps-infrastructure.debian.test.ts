import { testRows } from '../support/servers/matrix.ts';

testRows('vault', 'traefik', 'prometheus', 'minio');
