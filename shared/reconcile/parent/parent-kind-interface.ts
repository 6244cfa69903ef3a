import type { KubeClient } from '../../kube/client.ts';
import type { JsonObject } from '../../kube/json.ts';
import type { Labels } from '../../kube/labels.ts';
import type { KubeObject, LiveObject } from '../../kube/objects.ts';
import type { Ledger } from './ledger.ts';

export interface DesiredStatus {
  ledger: Ledger;
  /** Without the ledger. */
  status: JsonObject;
}

/** All in which a parent of the function's own kind differs from one of someone else's. */
export interface ParentKind {
  /** Whether the ledger is in the status, where it has room for every child and its receipt. */
  keepsInventory: boolean;
  /** The function writes some of a status that is not its own. */
  sharesStatus: boolean;
  /** Blocking takes a right on the parent's finalizers, which we do not ask for on someone else's kind. */
  blockOwnerDeletion: true | undefined;
  /** Every parent has these. */
  labels: Labels;
  /** It throws if the function's `when` does, since that is no answer. */
  isSelected(parent: KubeObject): boolean;
  /** Changes when the user changes what they ask for. */
  revisionOf(parent: KubeObject): string;
  /** As a hook gets it. */
  parseSpec(spec: unknown): Promise<unknown>;
  /** The fields of a hook's `status` that are stored with the ledger. */
  parseStatus(status: JsonObject): Promise<JsonObject>;
  /** The part of a status that `write` stores. */
  ownStatus(status: unknown): JsonObject;
  /** The part that tells the function something which it does not know. */
  othersStatus(parent: LiveObject): unknown;
  /** Undefined for a parent that has none. */
  ledgerOf(parent: KubeObject): Ledger | undefined;
  hasRoomFor(parent: KubeObject, ledger: Ledger): boolean;
  holds(parent: LiveObject, desired: DesiredStatus): boolean;
  /** Carries the parent's resourceVersion: its uid would not keep a late write off a new parent of the same name. */
  write(
    client: KubeClient,
    parent: LiveObject,
    desired: DesiredStatus,
    warn: (message: string) => void,
  ): Promise<LiveObject>;
}
