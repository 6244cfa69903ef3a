// The process of the pod that serves an operator's webhooks. It reconciles nothing.

import type { Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { conceal } from '../apply/secrets.ts';
import { CRD, crdNameOf } from '../definition/crd.ts';
import { type Definition, operatorOf } from '../definition/operator.ts';
import { isConverted } from '../definition/versions.ts';
import { KubeClient } from '../kube/client.ts';
import { Connection } from '../kube/connection.ts';
import { messageOf, UsageError } from '../kube/errors.ts';
import type { Environment } from '../kube/proxy.ts';
import { createLog } from '../telemetry/log.ts';
import { certificates } from '../webhooks/certificates/keeper.ts';
import { mountedCertificates } from '../webhooks/certificates/mounted.ts';
import { configurationNameOf, configurationTypesOf } from '../webhooks/configuration.ts';
import { untilStoredVersionsAreKnown } from '../webhooks/conversion/stored-versions.ts';
import { hooksOf } from '../webhooks/reviews.ts';
import { listenForReviews } from '../webhooks/server.ts';
import { readPort } from './config.ts';
import { ownSecretValues } from './own-secrets.ts';
import { outlivingStrayErrors, seesSecrets } from './stray-errors.ts';

/** The Service still sends reviews for a moment after the pod is told to stop. */
const DRAINING_MS = 5000;

/** `STILLPOINT_WEBHOOKS` names the Service. Resolves when the process is told to stop. */
export async function serveWebhooks(definition: Definition, env: Environment): Promise<void> {
  const operator = operatorOf(definition);
  const { functions } = operator;
  const log = createLog(env);
  const address = { port: readPort(env), host: env.HOST || undefined };
  const client = new KubeClient(await Connection.open({}, env));
  const service = {
    name: env.STILLPOINT_WEBHOOKS ?? '',
    namespace: env.STILLPOINT_NAMESPACE || client.connection.namespace,
  };
  const callers = [
    ...configurationTypesOf(operator).map((type) => ({ ...type, name: configurationNameOf(service) })),
    ...functions.filter(isConverted).map(({ resource }) => ({ ...CRD, name: crdNameOf(resource) })),
  ];
  const stopping = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => stopping.abort());
  conceal(ownSecretValues(operator.settings, env));
  const reviewer = { ...hooksOf([operator]), client, log, home: service.namespace };
  const { signal } = stopping;
  const folder = env.STILLPOINT_CERTIFICATE_FOLDER;
  const pairs = folder
    ? mountedCertificates(folder, log, signal)
    : certificates({ client, service, callers, log, signal });

  let server: Server | undefined;
  const serve = async (): Promise<void> => {
    await untilStoredVersionsAreKnown(client, functions, log, signal);
    for await (const { cert, key } of pairs) {
      if (server) {
        server.setSecureContext({ cert, key });
        log({ level: 'info', message: 'Serving a new certificate.' });
        continue;
      }
      server = await listenForReviews(reviewer, { cert, key }, { ...address, draining: signal }).catch(
        (error: unknown) => {
          throw new UsageError(`Could not listen on port ${address.port}: ${messageOf(error)}. Set PORT or HOST.`);
        },
      );
      log({ level: 'info', message: `Listening on port ${(server.address() as AddressInfo).port}.` });
    }
  };
  await outlivingStrayErrors(seesSecrets(operator), log, serve).finally(() => stopping.abort());
  await sleep(DRAINING_MS);
  process.exit(0);
}
