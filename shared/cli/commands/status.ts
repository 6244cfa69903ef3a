import type { Command } from 'commander';
import type { PrintStatusOptions } from '../explain/print-status.ts';
import { examples, outputOption, withClusterOptions } from '../options.ts';

export function addStatus(program: Command): void {
  withClusterOptions(program.command('status'))
    .description("list a kind's resources, or show one's children, what it waits for, and why it last changed")
    .argument('<kind[/name]>', 'a kind or one resource, as kubectl names it')
    .argument('[name]', 'its name, if it is given apart from its kind')
    .option('-n, --namespace <namespace>', "its namespace (default: the context's)")
    .option('-A, --all-namespaces', 'list the kind in every namespace')
    .addOption(outputOption('text', 'json'))
    .addHelpText(
      'after',
      examples(
        'stillpoint status websites -A',
        'stillpoint status website/hello',
        'stillpoint status websites.example.com/hello -n shop',
      ),
    )
    .action(async (first: string, name: string | undefined, options: PrintStatusOptions) => {
      const { printStatus } = await import('../explain/print-status.ts');
      await printStatus(name ? `${first}/${name}` : first, options);
    });
}
