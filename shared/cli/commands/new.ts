import type { Command } from 'commander';
import { examples } from '../options.ts';

export function addNew(program: Command): void {
  program
    .command('new')
    .description('start a project: a function, a sample and a test')
    .argument('<dir>', 'a new or empty folder, whose name becomes the name of the function')
    .addHelpText('after', examples('stillpoint new my-operator && cd my-operator && npm start'))
    .action(async (folder: string) => {
      const { scaffold } = await import('../scaffold.ts');
      const quoted = /^[\w./][\w./-]*$/.test(folder) ? folder : `'${folder.replaceAll("'", "'\\''")}'`;
      const name = await scaffold(folder);
      console.log(
        `Wrote the function ${name}. To run it against a local API server:\n\n${folder === '.' ? '' : `  cd ${quoted}\n`}  npm start`,
      );
    });
}
