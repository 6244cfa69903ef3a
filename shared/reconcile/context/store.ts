import type { LiveObject, ObjectRef } from '../../kube/objects.ts';

/**
 * The objects that a host holds, from its watches and from the answers to its own requests. It may lag behind the API
 * server, but never goes back. Nobody changes an object that is in it.
 */
export interface Store {
  /** The whole object, in the version that `ref` names. A miss says nothing of whether it exists. */
  get(ref: ObjectRef): LiveObject | undefined;
  /**
   * The API server has answered a read or a write with this.
   * @param askedAt The `nextInSequence` from before the request was sent.
   */
  put(live: LiveObject, askedAt: number): void;
  /** The same for what nobody has needed yet, and so must push nothing else out. */
  offer(live: LiveObject, askedAt: number): void;
  /** The API server has deleted it, has said that it does not exist, or has refused its version. */
  evict(ref: ObjectRef): void;
  /**
   * Notes that the parent which is held is no older than the one from which this child's content came: this process
   * wrote that content, or read the parent from the server after seeing the child. The mark lasts until the content
   * changes, or the watch of the child's kind or the parent's starts anew.
   */
  markFenced(child: LiveObject, parentUid: string): void;
  isFenced(child: LiveObject, parentUid: string): boolean;
}
