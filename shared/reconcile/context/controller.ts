import type { FunctionDefinition } from '../../definition/definition.ts';
import type { Release } from '../../definition/release.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type KubeObject, sameKind, type TypeRef } from '../../kube/objects.ts';
import type { Log } from '../../telemetry/log.ts';
import type { BrakeMemory } from '../brake/brake-memory.ts';
import type { Store } from './store.ts';

/** A function at work in one cluster. */
export interface Controller {
  fn: FunctionDefinition;
  client: KubeClient;
  /** Left out, everything is read from the API server. */
  store?: Store;
  /** Where the function is installed. */
  namespace: string;
  /** Where its parents are. Every namespace, if left out. */
  watched?: readonly string[];
  /** Changes with the function's code. */
  build?: string;
  release?: Release;
  /** The host keeps its own timers, so long waits need not share their ends. */
  hasExactTimers?: boolean;
  brakes?: BrakeMemory;
  /** Left out where releases are not staged. Its `release` changes with the code and its settings, and not with a restart. */
  staging?: { release: string; onProgress?(progress: { isHalted: boolean; standings: Record<string, number> }): void };
  /** Set where no webhook calls the function's `admit`. It throws a `PermanentError` to refuse. */
  admit?(change: { object: KubeObject; old?: KubeObject }): Promise<{ spec?: unknown }>;
  now(): number;
  log?: Log;
}

/** Whether a parent meets objects of a kind only in its own namespace. */
export const isConfined = ({ resource, owns, reads }: FunctionDefinition, type: TypeRef): boolean =>
  resource.namespaced && ![...owns, ...reads].some((kind) => kind.anywhere && sameKind(kind, type));

/** The namespaces to list a namespaced kind in. Undefined stands for all of them at once. */
export const listScopes = ({ watched }: Controller, inWatchedOnly: boolean): readonly (string | undefined)[] =>
  inWatchedOnly && watched ? watched : [undefined];
