// For a developer: `npm run node -- up FOLDER` keeps a node up between runs, and TEST_NODE=FOLDER has the suites use it.
import path from 'node:path';
import { Command } from 'commander';
import { keepNode, runOnNode, stopNode } from './node.ts';

const KNATIVE = ['--knative <folder>', "Knative's *.yaml, and each image ko://PATH as the program PATH"] as const;

const program = new Command('npm run node --').enablePositionalOptions();
program
  .command('up <folder>')
  .description('start a node that stays up')
  .option(...KNATIVE)
  .action((folder, options) => keepNode(path.resolve(folder), options));
program
  .command('run <command...>')
  .description('run a command in the network of the node in TEST_NODE, or else of a new one')
  .option(...KNATIVE)
  .passThroughOptions()
  .action(async (command, options) => {
    process.exitCode = await runOnNode(command, options);
  });
program
  .command('down <folder>')
  .description('end every process of a node, and leave its folder')
  .action((folder) => stopNode(path.resolve(folder)));
await program.parseAsync().catch((error) => program.error(error.message));
