import path from 'node:path';
import { beforeAll } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { run } from '../../../shared/local/cluster/programs.ts';
import type { TestCluster } from '../../support/cluster.ts';
import { tool } from '../../support/tools.ts';

export const objectsIn = (text: string) =>
  parseAllDocuments(text, { version: '1.1' }).flatMap((document) => {
    if (document.errors.length > 0) throw document.errors[0];
    return document.toJS() ?? [];
  });

/** Real Helm, run in `folder`, which knows no cluster but this one. */
export function useHelm(cluster: TestCluster, folder: string) {
  let program: string;
  beforeAll(async () => {
    program = await tool('helm', 'kubernetes-helm');
  });
  return async (...args: string[]) => {
    const env = { HOME: path.join(folder, 'helm'), KUBECONFIG: cluster.kubeconfig };
    return (await run(program, args, { cwd: folder, env })).stdout;
  };
}
