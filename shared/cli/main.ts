import { Command } from 'commander';
import { addBuild } from './commands/build.ts';
import { addChart } from './commands/chart.ts';
import { addCrd } from './commands/crd.ts';
import { addDeploy } from './commands/deploy.ts';
import { addDev } from './commands/dev.ts';
import { addExplore } from './commands/explore.ts';
import { addManifests } from './commands/manifests.ts';
import { addMigrate } from './commands/migrate.ts';
import { addNew } from './commands/new.ts';
import { addOlm } from './commands/olm.ts';
import { addPlan } from './commands/plan.ts';
import { addReference } from './commands/reference.ts';
import { addRender } from './commands/render.ts';
import { addRollout } from './commands/rollout.ts';
import { addServe } from './commands/serve.ts';
import { addStatus } from './commands/status.ts';
import { addTypes } from './commands/types.ts';
import { addUndeploy } from './commands/undeploy.ts';
import { describeError } from './describe-error.ts';
import { examples } from './options.ts';
import { packageJson } from './package.ts';

const { version, description } = packageJson;

const program = new Command('stillpoint')
  .description(description)
  .version(version)
  .showHelpAfterError('Add --help for the options and examples.')
  .addHelpText(
    'after',
    examples(
      'stillpoint new my-operator         start a project',
      'stillpoint dev index.ts            run it against a local API server',
      'stillpoint plan index.ts           see what it would change in your cluster',
      'stillpoint status website/hello    see why it did what it did',
    ),
  );

// Each command imports its heavy code only when it runs.
addNew(program);
addRender(program);
addPlan(program);
addStatus(program);
addDev(program);
addExplore(program);
addCrd(program);
addReference(program);
addTypes(program);
addServe(program);
addManifests(program);
addChart(program);
addOlm(program);
addBuild(program);
addDeploy(program);
addRollout(program);
addMigrate(program);
addUndeploy(program);

// A reader such as `head` may leave early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

// A function may have left a timer or a socket behind, such as a database's pool. Only `serve` goes on.
program.hook('postAction', (_, command) => {
  if (command.name() !== 'serve') process.stderr.write('', () => process.stdout.write('', () => process.exit()));
});

try {
  await program.parseAsync();
} catch (error) {
  // A command that failed may have left sockets open, so the process is ended, once the message is out.
  process.stderr.write(`error: ${describeError(error)}\n`, () => process.exit(process.exitCode || 1));
}
