// Serves the functions' webhooks to the embedded API server, on loopback, in place of their Deployment.
import type { Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { OperatorDefinition } from '../definition/operator.ts';
import { isWebhookConfiguration, webhooksServedBy } from '../deploy/webhook-objects.ts';
import type { KubeClient } from '../kube/client.ts';
import { valueAt } from '../kube/json.ts';
import { type KubeObject, type ObjectRef, objectKey, refOf } from '../kube/objects.ts';
import type { Log } from '../telemetry/log.ts';
import {
  clientConfigsIn,
  hasMatchConditions,
  MUTATING,
  VALIDATING,
  withClientConfigs,
  withSpecRules,
} from '../webhooks/configuration.ts';
import { hooksOf, type Reviewer } from '../webhooks/reviews.ts';
import { listenForReviews } from '../webhooks/server.ts';
import { untilInForce } from './admission-probe.ts';
import { applyAll } from './apply-all.ts';

const HOST = '127.0.0.1';

export class LocalWebhooks {
  readonly #reviewer: Reviewer;
  #listening?: { server: Server; caBundle: string };
  #configurations: ObjectRef[] = [];

  constructor(client: KubeClient) {
    this.#reviewer = { client, ...hooksOf([]), log: () => {} };
  }

  /** Installs the webhook configurations among `objects`. Returns the rest, with CRDs that convert here. */
  async serve(objects: KubeObject[], operators: readonly OperatorDefinition[], log?: Log): Promise<KubeObject[]> {
    const { client } = this.#reviewer;
    Object.assign(this.#reviewer, hooksOf(operators), log && { log });
    const local: KubeObject[] = [];
    for (const object of objects.filter((each) => !webhooksServedBy(each))) {
      local.push(clientConfigsIn(object).length > 0 ? await this.#redirected(object) : object);
    }
    const configurations = local.filter(isWebhookConfiguration);
    await applyAll(client, configurations);
    const kept = configurations.map(refOf);
    for (const ref of this.#configurations.filter((each) => !kept.map(objectKey).includes(objectKey(each)))) {
      const live = await client.get(ref);
      if (live) await client.delete(live);
    }
    if (kept.length + this.#configurations.length > 0) {
      const { origin, caBundle } = await this.#address();
      for (const type of [MUTATING, VALIDATING]) await untilInForce(client, type, { url: `${origin}/probe`, caBundle });
    }
    this.#configurations = kept;
    return local.filter((object) => !isWebhookConfiguration(object));
  }

  close(): void {
    this.#listening?.server.close().closeAllConnections();
  }

  async #address(): Promise<{ origin: string; caBundle: string }> {
    this.#listening ??= await this.#listen();
    const { server, caBundle } = this.#listening;
    return { origin: `https://${HOST}:${(server.address() as AddressInfo).port}`, caBundle };
  }

  async #redirected(object: KubeObject): Promise<KubeObject> {
    const { origin, caBundle } = await this.#address();
    const completed = (await hasMatchConditions(this.#reviewer.client)) ? withSpecRules(object) : object;
    return withClientConfigs(completed, (config) =>
      Object.assign(config, { url: origin + valueAt(config, ['service', 'path']), caBundle, service: undefined }),
    );
  }

  async #listen(): Promise<{ server: Server; caBundle: string }> {
    const { issue } = await import('../webhooks/certificates/issue.ts');
    const pair = await issue(HOST, Date.now());
    const server = await listenForReviews(this.#reviewer, pair, { host: HOST, port: 0 });
    return { server, caBundle: btoa(pair.cert) };
  }
}
