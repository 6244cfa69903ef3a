// The KeycloakClient resource. The API server stores a default in each resource, where it would pass for a wish, so
// the fields that could undo an adopted client have none.
import * as z from 'zod';
import { secretName } from '../spec.ts';
import type { Admin } from './admin.ts';
import * as common from './spec.ts';

const spec = common.spec.extend({
  clientId: z
    .string()
    .min(1)
    .max(255)
    .meta({ rules: [common.IMMUTABLE] }),
  public: z.boolean().optional().describe('It has no secret, like an application in a browser.'),
  serviceAccount: z.boolean().optional().describe('It may get tokens for itself, with its secret.'),
  redirectUris: z.array(z.string()).optional().describe('With any, users may sign in to it.'),
  webOrigins: z.array(z.string()).optional(),
  secretName: secretName.optional().describe('The Secret to make. Left out, NAME-client.'),
  settings: common
    .settingsWithout(
      ...['id', 'clientId', 'secret', 'publicClient', 'serviceAccountsEnabled', 'redirectUris', 'webOrigins'],
    )
    .meta({
      examples: [
        { name: 'Cart', consentRequired: true },
        { fullScopeAllowed: false, standardFlowEnabled: false },
      ],
    }),
  deletionPolicy: common.deletionPolicy
    .optional()
    .describe('With Retain, the client and its Secret stay. Left out, only an adopted one stays.'),
});

export const resource = {
  group: common.group,
  version: common.version,
  kind: 'KeycloakClient',
  spec,
  status: common.status,
  rules: [
    {
      rule: '!has(self.public) || !self.public || !has(self.serviceAccount) || !self.serviceAccount',
      message: 'a public client has no service account',
    },
  ],
  columns: [
    { name: 'Realm', jsonPath: '.spec.realm' },
    { name: 'Client', jsonPath: '.spec.clientId' },
  ],
} as const;

export type ClientSpec = z.output<typeof spec>;
export type Client = NonNullable<Awaited<ReturnType<Admin['clients']['findOne']>>>;
