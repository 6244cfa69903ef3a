import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { kubectl } from '../../shared/kube/kubectl.ts';

test.each(['plain', 'a b; echo c', "it's", '$(echo a)`echo b`', '*', '~', 'a\\', '"#!'])(
  '%s stays one word',
  (name) => {
    const command = kubectl('get', { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', namespace: 'a', name });
    const words = execFileSync('sh', ['-c', `kubectl() { printf '%s\\n' "$@"; }; ${command}`], { encoding: 'utf8' });
    expect(words).toBe(`get\nrole.rbac.authorization.k8s.io\n${name}\n-n\na\n`);
  },
);
