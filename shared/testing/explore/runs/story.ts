// What is done to one parent, and how that ends.
import type { KubeObject } from '../../../kube/objects.ts';

export interface Step {
  spec: unknown;
  /** `unseen` is overwritten before the function hears of it. Under `neverReady`, what it changes does not come up. */
  mode?: 'unseen' | 'neverReady';
}

/** At one write of the last step, counted from 1, or `always`: each instance in turn dies at its first. */
export type Crash = 'always' | { write: number; when: 'before' | 'after' };

export interface Story {
  /** The first creates the parent. */
  steps: Step[];
  crash?: Crash;
  /** At the end, the events of all that ever existed come again. */
  isReplayed?: boolean;
  /** At the end, timers are waited for even if the parent is ready. */
  isPatient?: boolean;
}

export interface Standing {
  /**
   * `refused` is a right answer: the function, the schema or an immutable field says no. `invalid` is the API server's no
   * to what the function returned. `unknown` says nothing about the function.
   */
  state: 'synced' | 'waiting' | 'refused' | 'threw' | 'invalid' | 'looping' | 'unknown';
  /** Why the parent is not Ready. Empty if it is. */
  message: string;
  stack?: string;
}

/**
 * A `kept` part outlasts the spec that made it, and a `generated` one is made only once. An `aside` is no state, though it
 * shows that a field has been read.
 */
export type Tag = 'kept' | 'generated' | 'aside';

export const OUTSIDE = 'the outside system';
/** The key under which that part holds what `outside` threw. */
export const UNREADABLE = 'what `outside` throws';

export interface Ending extends Standing {
  /** Each object, the parent's status and the outside system, without what differs from one namespace to the next. */
  parts: Record<string, unknown>;
  tags: Record<string, Tag | undefined>;
  /** For hiding their values. */
  secrets: KubeObject[];
  /** Those of the last step, each as `ConfigMap web`. */
  writes: string[];
  /** The passing of time alone changed a child. */
  followsClock: boolean;
  /** How it stood once it was deleted, if the function has `finalize`. */
  deletion?: Standing & { isGone: boolean };
}
