import type { Command } from 'commander';
import type { RenderOptions } from '../explain/print-children.ts';
import { examples, filenameOption, logToStandardError, outputOption } from '../options.ts';

export function addRender(program: Command): void {
  program
    .command('render')
    .description("print a resource's children, or what the webhooks make of it, with no cluster")
    .argument('<file>', 'a function file')
    .addOption(filenameOption('the resources, and any objects that the function looks up').makeOptionMandatory())
    .option('-n, --namespace <namespace>', 'for objects that name none (default: "default")')
    .addOption(outputOption('yaml', 'json'))
    .addHelpText(
      'after',
      examples(
        'stillpoint render index.ts -f sample.yaml',
        'stillpoint render index.ts -f sample.yaml -f secret.yaml',
        'kubectl get website hello -o yaml | stillpoint render index.ts -f -',
      ),
    )
    .hook('preAction', logToStandardError)
    .action(async (file: string, options: RenderOptions) => {
      const { printChildren } = await import('../explain/print-children.ts');
      await printChildren(file, options);
    });
}
