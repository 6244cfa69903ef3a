import type { Command } from 'commander';
import { hasWebhooks } from '../../definition/versions.ts';
import { targetOption } from '../install-options.ts';
import { examples } from '../options.ts';

export function addServe(program: Command): void {
  program
    .command('serve')
    .description('run a function or an operator as its pod would')
    .argument('<file>', 'the function file')
    .addOption(targetOption('knative', 'kubernetes').env('STILLPOINT_TARGET'))
    .option('--install-crd', 'install its CRDs first, which takes cluster-wide rights')
    .addHelpText(
      'after',
      `\nIt reads PORT, HOST, KUBECONFIG (else the pod's account) and K_SINK.${examples('PORT=8080 stillpoint serve index.ts', 'stillpoint serve index.ts --target kubernetes --install-crd')}`,
    )
    .action(async (file: string, flags: { target: string; installCrd?: boolean }) => {
      const { loadFunction } = await import('../../files/load-function.ts');
      const { KubeClient } = await import('../../kube/client.ts');
      const { start } = await import('../../runtime/start.ts');
      const { operator, build } = await loadFunction(file);
      if (process.env.STILLPOINT_WEBHOOKS)
        return (await import('../../runtime/serve-webhooks.ts')).serveWebhooks(operator, process.env);
      if (operator.webhooks.length > 0 || (flags.installCrd && operator.functions.some(hasWebhooks)))
        console.error(
          'warning: serve installs no webhooks. For those, admit and versions, use deploy, manifests or chart.',
        );
      const client = operator.functions.length > 0 ? await KubeClient.connect() : undefined;
      if (client && flags.installCrd) await (await import('../../deploy/install-crd.ts')).installCrds(client, operator);
      await start(
        operator.functions,
        { ...process.env, STILLPOINT_TARGET: flags.target },
        { client, build, name: operator.name },
      );
    });
}
