// The argument of `defineWebhook`, as its author writes it.
import type { Labels } from '../../kube/labels.ts';
import type { TypeRef } from '../../kube/objects.ts';
import type { CompileCheck, HookReturn, OwnedInput, ResultFlaws } from './input.ts';
import type { Arriving, Live, Rewritten } from './kinds.ts';

export interface WebhookResource extends Omit<OwnedInput, 'anywhere'> {
  /** Only objects that have these labels, or had them before the write, are seen. */
  labels?: Labels;
}

export interface WebhookResult<Resource extends TypeRef> {
  /** The whole object, which is stored in place of the one that was sent. */
  object?: Rewritten<Resource> | undefined;
  /** Shown by kubectl. */
  warnings?: readonly string[] | undefined;
}

export interface WebhookInput<Resource extends WebhookResource, Admitted extends HookReturn<unknown>> {
  /** The API server names it in a refusal. */
  name: string;
  resource: Resource & { [Key in Exclude<keyof Resource, keyof WebhookResource | '~fields'>]: never };
  /** Whether a write is refused, or passes unseen, while the webhook does not answer or has a fault. */
  failurePolicy: 'Fail' | 'Ignore';
  /** Runs on create, when `old` is undefined, and on update. Throw a `PermanentError` to refuse. */
  admit: (request: {
    object: Arriving<NoInfer<Resource>>;
    old: Live<NoInfer<Resource>> | undefined;
  }) => Admitted | Promise<Admitted>;
}

export type WebhookVerdict<Resource extends TypeRef, Admitted> = CompileCheck<
  'admit',
  ResultFlaws<Admitted, WebhookResult<Resource>>
>;
