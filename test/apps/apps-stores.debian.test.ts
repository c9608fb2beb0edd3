import { testRows } from '../support/servers/matrix.ts';

testRows('redis', 'valkey', 'mongodb');
