import { testRows } from '../support/servers/matrix.ts';

testRows('postgres', 'pgbouncer', 'mysql', 'mariadb');
