import { defineFunction, PermanentError } from 'stillpoint';
import * as z from 'zod';

/** Keeps a ConfigMap with the parent's text, to which it adds `ending` if the parent is `excited`. */
export const greetingWith = (ending: string) =>
  defineFunction({
    name: 'greeting',
    resource: {
      group: 'story.stillpoint.dev',
      version: 'v1',
      kind: 'Greeting',
      spec: z.object({ text: z.string(), excited: z.boolean().default(false) }),
    },
    owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
    admit({ parent: { spec } }) {
      if (spec.text.includes('!')) throw new PermanentError('Set spec.excited instead.');
      return { spec: { ...spec, text: spec.text.trim() } };
    },
    reconcile: ({ parent: { metadata, spec } }) => ({
      children: [
        {
          apiVersion: 'v1',
          kind: 'ConfigMap',
          metadata: { name: metadata.name },
          data: { text: spec.excited ? spec.text + ending : spec.text },
        },
      ],
    }),
  });

export default greetingWith('!');
