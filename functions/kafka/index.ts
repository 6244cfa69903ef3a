import { defineOperator } from 'stillpoint';
import { cluster } from './cluster/cluster.ts';
import { OPERATOR } from './model/names.ts';
import { topic } from './topic/topic.ts';
import { user } from './user/user.ts';

export default defineOperator({ name: OPERATOR, functions: [cluster, topic, user] });
