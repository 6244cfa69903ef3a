// A short run of each of our operators. `stillpoint explore` runs more.
import { expect, test } from 'vitest';
import database from '../../functions/database/index.ts';
import kafka from '../../functions/kafka/index.ts';
import keycloak from '../../functions/keycloak/index.ts';
import schedule from '../../functions/schedule/index.ts';
import tenant from '../../functions/tenant/index.ts';
import website from '../../functions/website/index.ts';
import { explorerOf } from '../../shared/testing/explore/explore.ts';
import { readObjects } from '../../shared/testing/index.ts';
import { useCluster } from '../support/cluster.ts';

const cluster = useCluster();

// One round, with a case of every oracle.
const CASES = 13;

const OPERATORS = [
  { fn: website },
  { fn: tenant },
  { fn: schedule },
  { fn: database },
  { fn: keycloak },
  // With TLS, each run would spend seconds on its RSA keys.
  { fn: kafka, spec: { plaintext: true } },
];

test.each(OPERATORS)('$fn.name has no fault', { timeout: 600_000 }, async ({ fn, spec }) => {
  const objects = await readObjects(`functions/${fn.name}/sample.yaml`);
  const sample = objects.pop();
  const explore = await explorerOf(fn, { ...sample, spec: { ...sample.spec, ...spec } }, { objects, cases: CASES });
  expect((await explore(cluster.embedded)).cases).toBe(CASES);
});
