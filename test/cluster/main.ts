// Plays story.ts on a cluster: the one in a kubeconfig, or a new one whose node is the stand-in in node/.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Command, Option } from 'commander';
import { isolated } from './node/isolate.ts';

const program = new Command('npm run test:cluster --')
  .option('--kubeconfig <file>', 'a cluster that you can spare, such as kind')
  .option('--registry <registry>', 'one that you can push to, and that the cluster can pull from')
  .option('--base <image>', "in place of deploy's default base image")
  .addOption(
    new Option('--stand-in', 'start a cluster and a registry instead (Linux, as root)') //
      .conflicts(['kubeconfig', 'registry', 'base']),
  )
  .option('--knative <folder>', "for the stand-in: Knative's *.yaml, and each image ko://PATH as the program PATH")
  .addOption(new Option('--target <target>', 'play only this half').choices(['kubernetes', 'knative']))
  .parse();
const { kubeconfig, registry, base, standIn, knative, target } = program.opts();

if (!standIn && !(kubeconfig && registry)) program.error('Give --kubeconfig and --registry, or --stand-in.');
if (knative && !standIn) program.error('--knative needs --stand-in.');
if (standIn && !knative && target !== 'kubernetes') program.error('Give --knative, or --target kubernetes.');

const config = fileURLToPath(new URL('vitest.config.ts', import.meta.url));
const story = ['npx', 'vitest', 'run', '--config', config, '--reporter', 'verbose'];
const [command, ...args] = standIn ? await isolated(story, knative) : story;
const given = { KUBECONFIG: kubeconfig, STORY_REGISTRY: registry, STORY_BASE: base, STORY_TARGET: target };
const { status, error } = spawnSync(command, args, { stdio: 'inherit', env: { ...process.env, ...given } });
if (error) throw error;
process.exitCode = status ?? 1;
