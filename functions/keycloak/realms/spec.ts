// What the resources for realms and for clients have in common.
import type { EffectContext } from 'stillpoint';
import * as z from 'zod';
import { WATCHED } from '../names.ts';
import { resource as server } from '../spec.ts';

export const { group, version } = server;
const apiVersion = `${group}/${version}` as const;

export const IMMUTABLE = { rule: 'self == oldSelf', message: 'cannot change. Make another resource' };
const NOT_MASTER = 'the master realm cannot be managed';

export const deletionPolicy = z.enum(['Retain', 'Delete']);

export const spec = z.object({
  keycloak: server.nameSchema.meta({ rules: [IMMUTABLE] }).describe('The Keycloak resource, in this namespace.'),
  realm: z
    .string()
    .max(255)
    .regex(/^\w[-\w.]*$/)
    // Some databases ignore case, and API servers before 1.25 ignore rules.
    .refine((name) => name.toLowerCase() !== 'master', NOT_MASTER)
    .meta({ rules: [IMMUTABLE, { rule: "self.lowerAscii() != 'master'", message: NOT_MASTER }] })
    .describe("The realm's name in Keycloak."),
  adopt: z.boolean().default(false).describe('Takes over one that exists, unless another resource has it.'),
  deletionPolicy: deletionPolicy.optional(),
});

/** Any field of the admin API's representation, except these. */
export const settingsWithout = (...taken: string[]) =>
  z
    .looseObject({ attributes: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional() })
    .superRefine((settings, context) => {
      for (const key of taken.filter((one) => one in settings))
        context.addIssue({ code: 'custom', path: [key], message: 'is set by the operator, or by a field of the spec' });
    })
    .default({})
    .describe("Further fields, by their names in Keycloak's admin API.");

export const status = z.object({
  id: z.string().describe('Its ID in Keycloak.'),
  issuer: z.string().describe("The realm's issuer, under which OpenID Connect discovery is."),
  ignored: z.array(z.string()).describe('The settings that Keycloak did not keep.'),
});

export const reads = [
  { apiVersion, kind: 'Keycloak' },
  { apiVersion, kind: 'KeycloakRealm' },
  { apiVersion, kind: 'KeycloakClient' },
  { apiVersion: 'v1', kind: 'Secret', watch: WATCHED },
] as const;

/** What the shared code needs of an effect's context. */
export type Context = Pick<
  EffectContext<{
    resource: { kind: 'KeycloakRealm' | 'KeycloakClient'; spec: typeof spec; status: typeof status };
    reads: typeof reads;
  }>,
  'parent' | 'get' | 'signal' | 'emit'
>;
