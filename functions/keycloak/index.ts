import { defineOperator } from 'stillpoint';
import { client } from './realms/client.ts';
import { realm } from './realms/realm.ts';
import { server } from './server.ts';

export default defineOperator({ name: 'keycloak', functions: [server, realm, client] });
