// What runs the manifests' workloads in this process, in place of a cluster's pods.
import type { OperatorDefinition } from '../definition/operator.ts';
import type { KubeClient } from '../kube/client.ts';
import type { KubeObject, LiveObject } from '../kube/objects.ts';
import type { HostingOptions } from '../runtime/hosting.ts';
import type { Delivery } from './knative/broker.ts';
import type { Variables } from './knative/service.ts';

/** What the image of the workload `name` would run, given its variables and its account's client. */
export type ImageOf = (
  name: string,
  variables: Variables,
  client: KubeClient,
) => HostingOptions & Pick<OperatorDefinition, 'functions'>;

export interface Platform {
  /** Deliveries of events that have not ended, timers that wait included. */
  readonly pending: Delivery[];
  /** What is under way or due, in words. */
  readonly work: string[];
  /** Replaces what runs. */
  apply(objects: readonly KubeObject[]): Promise<void>;
  /** Starts a function's sweep, and does not wait for it. */
  sweep(functionName: string): Promise<void>;
  hint(object: LiveObject): Promise<void>;
  restartFunctions(): Promise<void>;
  stopSources(): void;
  startSources(): Promise<void>;
  /** Whether the functions have been told of everything as it is now. */
  isCaughtUp(): Promise<boolean>;
  stop(): Promise<void>;
}
