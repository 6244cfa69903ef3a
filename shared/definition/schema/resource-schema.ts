import { UsageError } from '../../kube/errors.ts';
import type { OwnResource } from '../definition.ts';
import { cannotExpress, toStructural } from './from-zod.ts';
import { ANYTHING, type Structural, withDefaults } from './structural.ts';

export const OUR_STATUS: Record<string, Structural> = {
  observedGeneration: { type: 'integer', format: 'int64', description: 'The generation that this status describes.' },
  conditions: {
    type: 'array',
    description: 'Synced: the children are as desired. Ready: they are healthy too.',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['type'],
    items: {
      type: 'object',
      required: ['type', 'status'],
      properties: {
        type: { type: 'string' },
        status: { type: 'string', enum: ['True', 'False', 'Unknown'] },
        reason: { type: 'string' },
        message: { type: 'string' },
        observedGeneration: { type: 'integer', format: 'int64' },
        lastTransitionTime: { type: 'string', format: 'date-time' },
      },
    },
  },
  stillpoint: {
    type: 'object',
    description: "Stillpoint's bookkeeping. Read it with `stillpoint status`.",
    // It has one writer, so the server need not track, store and send who owns each field in it.
    'x-kubernetes-map-type': 'atomic',
    ...ANYTHING,
  },
};

/** The schema of a whole object of a function's own kind. */
export function resourceSchema(resource: OwnResource): Structural {
  const spec = specSchema(resource);
  return {
    type: 'object',
    ...(resource.description && { description: resource.description }),
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: metadataSchema(resource),
      spec,
      status: statusSchema(resource),
    },
    ...(spec.default === undefined && { required: ['spec'] }),
  };
}

function metadataSchema({ nameSchema }: OwnResource): Structural {
  if (!nameSchema) return { type: 'object' };
  const name = toStructural(nameSchema, 'metadata.name', { defaults: false });
  if (name.type !== 'string') cannotExpress('metadata.name', 'a name that is not a string', 'Use z.string().');
  return { type: 'object', properties: { name } };
}

function specSchema(resource: OwnResource): Structural {
  const spec = asObject(toStructural(resource.spec, 'spec'), 'spec');
  const rules = [...(spec['x-kubernetes-validations'] ?? []), ...resource.rules];
  // The server refuses a CRD whose default breaks a rule, as {} would break `has(self.a) || has(self.b)`.
  const asksForField = rules.some(({ rule }) => /^[\s(]*\[?has\(/.test(rule) && !rule.includes('oldSelf'));
  return {
    ...(!spec.required && !asksForField && { default: withDefaults({}, spec) }),
    ...spec,
    ...(rules.length > 0 && { 'x-kubernetes-validations': rules }),
  };
}

/** Status is written before the function has ever answered, so none of the author's fields can be required. */
function statusSchema({ status }: OwnResource): Structural {
  // A default would make the stored status differ from the written one.
  const converted = status ? toStructural(status, 'status', { defaults: false }) : ANYTHING;
  const { required: _, additionalProperties, properties = {}, ...rest } = asObject(converted, 'status');
  const reserved = Object.keys(OUR_STATUS).find((name) => name in properties);
  if (reserved) {
    const advice = reserved === 'conditions' ? "Return yours in reconcile's `conditions`." : 'Choose another name.';
    throw new UsageError(`status.${reserved} is written by Stillpoint, so the status schema cannot have it. ${advice}`);
  }
  return { ...rest, ...(additionalProperties && ANYTHING), properties: { ...properties, ...OUR_STATUS } };
}

function asObject(schema: Structural, path: string): Structural {
  const isObject = schema.type === 'object' || (!schema.type && schema['x-kubernetes-preserve-unknown-fields']);
  return isObject
    ? { type: 'object', ...schema }
    : cannotExpress(path, `a ${path} that is not an object`, 'Use z.object().');
}
