// What `effect` and `finalize` get beyond the context. `reconcile` runs too often to say anything, and changes nothing.
import { redact } from '../../apply/secrets.ts';
import type { Tools } from '../../definition/definition.ts';
import { messageOf } from '../../kube/errors.ts';
import { describe, refOf } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';
import { toReason } from '../render/hook-result.ts';
import type { Lookups } from '../render/lookups.ts';
import { shorten } from '../status/conditions.ts';
import { createEvent } from '../writer/events.ts';

const MAX_EVENTS = 20;

/** Resolves once the hook has ended and its Events are stored. One that cannot be stored is logged. */
export async function withTools<Value>(
  controller: Controller,
  lookups: Lookups,
  run: (tools: Tools) => Promise<Value>,
): Promise<Value> {
  const { parent } = lookups.observed;
  const hidden = (message: unknown): string => shorten(redact(String(message), lookups.objects));
  const log = (level: 'info' | 'warn', message: string): void =>
    controller.log?.({ level, message, parent: describe(refOf(parent)) });
  const events: Promise<unknown>[] = [];
  const tools: Tools = {
    log: (message) => log('info', hidden(message)),
    emit({ type = 'Normal', reason, message }) {
      if (events.length >= MAX_EVENTS)
        return log('warn', `More than ${MAX_EVENTS} Events in one run: ${hidden(message)}`);
      const event = { type, reason: toReason(reason, 'Reported'), message: hidden(message) };
      events.push(createEvent(controller, parent, event).catch((error: unknown) => log('warn', messageOf(error))));
    },
    async kubeConfig() {
      const { kubeConfigOf } = await import('../../kube/kube-config-object.ts');
      return kubeConfigOf(controller.client.connection, parent.metadata.namespace ?? controller.namespace);
    },
  };
  return run(tools).finally(() => Promise.all(events));
}
