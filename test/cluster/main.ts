// Plays the stories on a cluster: the one in a kubeconfig, or a new one from test/node.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Command, Option } from 'commander';
import { runOnNode } from '../node/node.ts';
import { fetchNginx } from './nginx.ts';

const program = new Command('npm run test:cluster --')
  .argument('[files...]', 'play only these, such as "pods"')
  .option('--kubeconfig <file>', 'a cluster that you can spare, such as kind, in place of a new node (Linux, as root)')
  .option('--registry <registry>', 'with --kubeconfig: one that you can push to, and that the cluster can pull from')
  .option('--base <image>', "with --kubeconfig: in place of deploy's default base image")
  .addOption(
    new Option('--knative <folder>', "for the new node: Knative's *.yaml, and each image ko://PATH as the program PATH") //
      .conflicts('kubeconfig'),
  )
  .addOption(new Option('--target <target>', 'play only this half').choices(['kubernetes', 'knative']))
  .parse();
const { kubeconfig, registry, base, knative } = program.opts();
const { target = kubeconfig || knative ? undefined : 'kubernetes' } = program.opts();

if (kubeconfig && !registry) program.error('--kubeconfig needs --registry.');
if (!kubeconfig && (registry || base)) program.error('--registry and --base need --kubeconfig.');
if (target === 'knative' && !(kubeconfig || knative || process.env.TEST_NODE)) program.error('Give --knative.');

const config = fileURLToPath(new URL('vitest.config.ts', import.meta.url));
// Not by way of npx, whose shell would keep a signal from it.
const bin = fileURLToPath(new URL('../../node_modules/.bin/vitest', import.meta.url));
const args = ['run', '--config', config, '--reporter', 'verbose', ...program.args];
if (kubeconfig) {
  const env = { ...process.env, KUBECONFIG: kubeconfig, REGISTRY: registry, BASE_IMAGE: base, STORY_TARGET: target };
  const { status, error } = spawnSync(bin, args, { stdio: 'inherit', env });
  if (error) throw error;
  process.exitCode = status ?? 1;
} else {
  await fetchNginx();
  process.exitCode = await runOnNode([bin, ...args], { knative, env: { STORY_TARGET: target } });
}
