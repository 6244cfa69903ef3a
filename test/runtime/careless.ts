import { EventEmitter } from 'node:events';
import { defineFunction } from 'stillpoint';
import { z } from 'zod';

export default defineFunction({
  name: 'careless',
  resource: { group: 'example.com', version: 'v1', kind: 'Careless', spec: z.object({}) },
  reconcile({ parent }) {
    if (parent.metadata.name !== 'stray') return {};
    setTimeout(() => {
      throw new Error('in a timer');
    });
    setImmediate(() => new EventEmitter().emit('error', new Error('in an event')));
    void Promise.reject(new Error('in a promise'));
    return {};
  },
});
