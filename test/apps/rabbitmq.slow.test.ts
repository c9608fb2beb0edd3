import { testRows } from '../support/servers/matrix.ts';

testRows('rabbitmq');
