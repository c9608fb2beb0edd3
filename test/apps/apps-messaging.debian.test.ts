import { testRows } from '../support/servers/matrix.ts';

testRows('nats', 'mosquitto', 'etcd');
