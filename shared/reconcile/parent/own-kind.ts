// A parent whose CRD comes from the function. Its ledger is in its status.
import type { ZodObject } from 'zod';
import { assertExactIntegers } from '../../apply/integers.ts';
import type { FunctionDefinition, OwnResource } from '../../definition/definition.ts';
import { fieldManagerOf, historyAnnotationOf } from '../../definition/names.ts';
import { parseWith } from '../../definition/parse.ts';
import { invalidResult } from '../../definition/permanent-error.ts';
import { KubeError } from '../../kube/errors.ts';
import { isDeeperThan, isRecord, type JsonObject, MAX_DEPTH, sameJson, valueAt } from '../../kube/json.ts';
import type { KubeObject, LiveObject } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import { historyOf, ledgerInHistory } from './history.ts';
import { annotating } from './identity.ts';
import { type Ledger, withoutEmpty } from './ledger.ts';
import type { DesiredStatus, ParentKind } from './parent-kind-interface.ts';
import { parseLedger } from './parse-ledger.ts';

const OWN_STATUS_FIELDS = ['observedGeneration', 'conditions', 'stillpoint'];
// etcd takes 1.5 MB.
const MAX_PARENT_CHARACTERS = 1_400_000;

// Each step of a pass asks for it, and nobody changes a parent that has been read.
const parsed = new WeakMap<object, Ledger | undefined>();

export function ledgerInStatus(parent: KubeObject): Ledger | undefined {
  const stored = valueAt(parent, ['status', 'stillpoint']);
  return isRecord(stored) ? remembered(parsed, stored, () => parseLedger(stored)) : parseLedger(stored);
}

export const authorFields = (status: unknown): JsonObject =>
  Object.fromEntries(
    Object.entries(isRecord(status) ? status : {}).filter(([key]) => !OWN_STATUS_FIELDS.includes(key)),
  );

const toStatus = ({ status, ledger }: DesiredStatus): JsonObject => ({ ...status, stillpoint: withoutEmpty(ledger) });

export function ownKind({ name }: FunctionDefinition, resource: OwnResource): ParentKind {
  const [key, manager] = [historyAnnotationOf(name), fieldManagerOf(name)];
  const hasHistory = (parent: LiveObject, ledger: Ledger): boolean =>
    historyOf(parent, ledger) === parent.metadata.annotations?.[key];
  return {
    keepsInventory: true,
    sharesStatus: false,
    blockOwnerDeletion: true,
    labels: {},
    isSelected: () => true,
    revisionOf: ({ metadata }) => String(metadata.generation),
    async parseSpec(spec) {
      assertExactIntegers(spec);
      return parseWith(resource.spec, spec ?? {}, 'spec', 'InvalidSpec');
    },
    parseStatus: (status) => parseFields(resource, status),
    ownStatus: (status) => (isRecord(status) ? status : {}),
    othersStatus: () => undefined,
    ledgerOf(parent) {
      const stored = ledgerInStatus(parent);
      const past = stored?.revision ? undefined : parseLedger(ledgerInHistory(name, parent));
      return past ? { ...past, ...stored } : stored;
    },
    hasRoomFor: (parent, ledger) => JSON.stringify({ ...parent, status: ledger }).length < MAX_PARENT_CHARACTERS,
    holds: (parent, desired) => sameJson(toStatus(desired), parent.status) && hasHistory(parent, desired.ledger),
    async write(client, read, desired, warn) {
      const parent = hasHistory(read, desired.ledger)
        ? read
        : await client
            .patchUnchanged(read, [annotating(read, key, historyOf(read, desired.ledger))], { manager })
            .catch((error: unknown) => {
              // A policy or a webhook may bar every update of the parent, and its status must still be true.
              if (!(error instanceof KubeError) || [0, 404, 409].includes(error.code)) throw error;
              warn(`The annotation ${key}, which a restore needs, is out of date: ${error.message}`);
              return read;
            });
      const { managedFields: _kept, ...metadata } = parent.metadata;
      const options = { manager, subresource: 'status', strict: true };
      // The server ignores the spec here, and stores deeper ones than can be turned into text again.
      const spec = isDeeperThan(parent.spec, MAX_DEPTH) ? undefined : parent.spec;
      return client.replace({ ...parent, metadata, spec, status: toStatus(desired) }, options);
    },
  };
}

/** Each field is parsed alone: `effect` and `reconcile` each return some, so none can be required. */
async function parseFields(resource: OwnResource, status: JsonObject): Promise<JsonObject> {
  // Ours are passed over and not refused, so that `{ ...parent.status }` works.
  const fields = authorFields(status);
  const definition = (resource.status as ZodObject | undefined)?.def;
  if (!definition?.shape) return fields;
  for (const [key, value] of Object.entries(fields)) {
    const schema = definition.shape[key] ?? definition.catchall;
    if (!schema) throw invalidResult(`status.${key} is not in the function's status schema.`);
    fields[key] = await parseWith(schema, value, `status.${key}`, 'InvalidResult');
  }
  return fields;
}
