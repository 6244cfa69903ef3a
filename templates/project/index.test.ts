import { checkFunction, exploreFunction, readObjects, render } from 'stillpoint/testing';
import { expect, test } from 'vitest';
import fn from './index.ts';

const [sample] = await readObjects(new URL('sample.yaml', import.meta.url));

test('the ConfigMap holds the greeting', async () => {
  const { child } = await render(fn, sample);
  expect(child('ConfigMap').data).toEqual({ text: 'Hello, world!' });
});

// The first run may have to install the API server.
test('it has none of the classic faults', { timeout: 300_000 }, () => checkFunction(fn, sample));

// For a longer run: npx stillpoint explore index.ts -f sample.yaml
test('generated edits and crashes find no fault', { timeout: 300_000 }, async () => {
  const { hints } = await exploreFunction(fn, sample, { cases: 20 });
  expect(hints).toEqual([]);
});
