// `npm run test:kafka -- [features|story] [vitest's flags]` runs the operator and Kafka as pods of a real node.
import { runOnNode } from '../../node/node.ts';
import { javaRuntime } from '../java.ts';
import { checkoutOf } from '../release.ts';
import { agentJar, jarsOf, loggerJar, VERSIONS } from './images.ts';

const [suite = 'features', ...flags] = process.argv.slice(2);
if (!['features', 'story'].includes(suite)) throw new Error(`There is no suite ${suite}. Name features or story.`);

// The node has no route out.
await Promise.all([javaRuntime(), jarsOf(VERSIONS.newer), loggerJar(), agentJar()]);
if (suite === 'story') await Promise.all([jarsOf(VERSIONS.older), checkoutOf('0.2.0')]);

const vitest = ['npx', 'vitest', 'run', '--config', 'test/servers/kafka/vitest.config.ts', '--reporter', 'verbose'];
process.exitCode = await runOnNode([...vitest, `${suite}.node`, ...flags]);
