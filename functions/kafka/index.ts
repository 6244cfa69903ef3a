import { defineOperator } from 'stillpoint';
import { cluster } from './cluster.ts';
import { OPERATOR } from './names.ts';
import { topic } from './topic.ts';
import { user } from './user.ts';

export default defineOperator({ name: OPERATOR, functions: [cluster, topic, user] });
