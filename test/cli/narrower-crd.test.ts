import { beforeAll, expect, test } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import { loadFunction } from '../../shared/files/load-function.ts';
import { useCluster } from '../support/cluster.ts';
import { useFolder } from './support.ts';

const cluster = useCluster();
const { write, stillpoint } = useFolder();

const source = (fields) => `import { defineFunction } from 'stillpoint';
import * as z from 'zod';
export default defineFunction({
  name: 'note',
  resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({ ${fields} }) },
  reconcile() {},
});`;
const note = { apiVersion: 'example.com/v1', kind: 'Note', metadata: { namespace: 'default', name: 'a' } };

beforeAll(async () => {
  const [fn] = (await loadFunction(write('old.ts', source('text: z.string(), author: z.string()')))).operator.functions;
  await cluster.installCrd(crdOf(fn));
  await cluster.client.create({ ...note, spec: { text: 'hi', author: 'me' } });
  write('new.ts', source('text: z.string()'));
});

test.each(['serve new.ts --install-crd', 'dev new.ts --once --context stillpoint'])(
  '%s refuses to drop a stored field',
  async (command) => {
    const env = { KUBECONFIG: cluster.kubeconfig, HOST: '127.0.0.1', PORT: '0' };
    const { code, stderr } = await stillpoint(command.split(' '), { env });
    expect([code, stderr]).toEqual([1, expect.stringContaining('notes.example.com would lose the field spec.author.')]);
    expect((await cluster.client.list(note))[0].spec).toEqual({ text: 'hi', author: 'me' });
  },
);
