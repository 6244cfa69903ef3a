import { expect, test } from 'vitest';
import { wrongWaves } from './wave-verdict.ts';

/** Steps are `install RELEASE`, `lose`, and a tenant's name with `takes RELEASE`, `edited RELEASE`, `ready` or `deleted`. */
function problemsOf(story) {
  const [entries, losses] = [[], []];
  const add = (object, type = 'MODIFIED') => {
    const previous = entries.findLast((entry) => entry.object.metadata.uid === object.metadata.uid);
    entries.push({ type, object, previous, at: 2 * entries.length + 2 });
  };
  const workload = (name, command, image = 'app:1') => ({
    kind: 'Deployment',
    metadata: { name, uid: name, generation: entries.length },
    spec: { template: { spec: { containers: [{ image, command: [command] }] } } },
  });
  for (const name of 'abcdefgh') {
    const status = { conditions: [{ type: 'Ready', status: 'True' }] };
    add({ kind: 'Tenant', metadata: { name, uid: `tenant ${name}` }, status });
    add(workload(name, 'old'));
  }
  for (const step of `install old, ${story}`.split(', ')) {
    const [name, verb, release] = step.split(' ');
    const live = entries.findLast(({ object }) => object.metadata.uid === name)?.object;
    const annotations = { 'stillpoint.dev/release': verb };
    if (name === 'install') add({ kind: 'ServiceAccount', metadata: { name, uid: 'account', annotations } });
    if (name === 'lose') losses.push(entries.at(-1).at + 1);
    if (verb === 'takes' || verb === 'edited') add(workload(name, release, verb === 'edited' ? 'app:2' : 'app:1'));
    if (verb === 'ready')
      add({ ...live, status: { observedGeneration: live.metadata.generation, availableReplicas: 1 } });
    if (verb === 'deleted') add(live, 'DELETED');
  }
  return wrongWaves({ entries }, losses);
}

const TWO_WAVES = 'install good, a takes good, a ready, b takes good, c takes good, b ready, c ready';
const THIRD_WAVE = 'd takes good, e takes good, f takes good';

test.each([
  `${TWO_WAVES}, ${THIRD_WAVE}`,
  'install good, a takes good, b edited good',
  'install bad, a takes bad, a deleted, b takes bad',
  'install bad, a takes bad, b edited bad, install old, a takes old, b edited old',
  'install good, a takes good, install third, a takes third, b takes third',
  'install good, a takes good, a ready, b takes good, lose, c takes good',
])('waves are within their bound in: %s', (story) => {
  expect(problemsOf(story)).toEqual([]);
});

test.each([
  ['wave of 2', 'install good, a takes good, b takes good'],
  ['wave of 3', 'install good, a takes good, a ready, b takes good, c takes good, d takes good'],
  ['wave of 4', `${TWO_WAVES}, ${THIRD_WAVE}, g takes good`],
  ['wave of 2', 'install bad, a takes bad, lose, b takes bad'],
  ['wave of 2', 'install good, a takes good, install third, a takes third, b takes third, c takes third'],
  ['wave of 2', `${TWO_WAVES}, ${THIRD_WAVE}, lose, d deleted, e deleted, f deleted, g takes good, h takes good`],
])('the verdict finds a %s in: %s', (fault, story) => {
  expect(problemsOf(story)).toEqual([expect.stringContaining(fault)]);
});
