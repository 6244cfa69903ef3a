// A small Gateway controller, over cut-down CRDs of our own with the shapes that matter.
import { defineFunction } from 'stillpoint';

const GROUP = 'gateway.example.com';
export const CONTROLLER = 'example.com/ours';
export const Gateway = { apiVersion: `${GROUP}/v1`, kind: 'Gateway' } as const;
export const Route = { apiVersion: `${GROUP}/v1`, kind: 'Route' } as const;

const text = { type: 'string' };
const record = (properties: object, required?: string[]) => ({ type: 'object', properties, required });
const listOf = (items: object, key?: string) => ({
  type: 'array',
  items,
  ...(key && { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] }),
});
const conditions = listOf(
  record(
    {
      type: text,
      status: text,
      reason: text,
      message: text,
      observedGeneration: { type: 'integer' },
      lastTransitionTime: text,
    },
    ['type', 'status', 'lastTransitionTime'],
  ),
  'type',
);

const crd = (kind: string, spec: object, status: object) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.${GROUP}` },
  spec: {
    group: GROUP,
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: record({ spec: record(spec), status: record(status) }) },
      },
    ],
  },
});

export const crds = [
  crd(
    'Gateway',
    { gatewayClassName: text },
    {
      conditions,
      audit: text,
      addresses: listOf(record({ type: { ...text, default: 'IPAddress' }, value: text })),
      listeners: listOf(record({ name: text, attachedRoutes: { type: 'integer' }, conditions }, ['name']), 'name'),
    },
  ),
  crd('Route', { gateway: text }, { parents: listOf(record({ controllerName: text, conditions })) }),
];

export const gateways = defineFunction({
  name: 'gateways',
  resource: { ...Gateway, status: true, when: (gateway) => gateway.spec?.gatewayClassName === 'ours' },
  owns: [{ apiVersion: 'v1', kind: 'Service' }],
  reads: [{ ...Route, patch: true }],
  async reconcile({ parent, list, live }) {
    const { name } = parent.metadata;
    const routes = (await list('Route')).filter(({ spec }) => spec?.gateway === name);
    const address = (await live('Service'))[0]?.spec?.clusterIP;
    const accepted = [{ type: 'Accepted', status: 'True' }];
    return {
      children: [
        { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { ports: [{ port: 80 }] } },
        ...routes.map(({ metadata, status }) => ({
          ...Route,
          metadata: { name: metadata.name },
          stillpoint: { patch: true },
          status: {
            parents: [
              ...((status?.parents ?? []) as { controllerName: string }[]).filter(
                ({ controllerName }) => controllerName !== CONTROLLER,
              ),
              { controllerName: CONTROLLER, conditions: accepted },
            ],
          },
        })),
      ],
      status: {
        addresses: address ? [{ value: address }] : [],
        listeners: [{ name: 'http', attachedRoutes: routes.length, conditions: accepted }],
      },
      conditions: [{ type: 'Programmed', status: !!address }],
    };
  },
});
