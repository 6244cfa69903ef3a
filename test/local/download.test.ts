import { expect, onTestFinished, test } from 'vitest';
import { download } from '../../shared/local/cluster/download.ts';
import { listen } from '../../shared/local/knative/wire.ts';

test('a download follows redirects, though not for ever, and names a failure', async () => {
  const moved = (location) => new Response(null, { status: 302, headers: { location } });
  const answers = { '/a': () => moved('/b'), '/b': () => new Response('bytes'), '/loop': () => moved('/loop') };
  const server = await listen(
    async ({ url }) => answers[new URL(url).pathname]?.() ?? new Response('', { status: 404 }),
  );
  onTestFinished(() => server.close());
  expect(String(await download(`${server.url}/a`, {}))).toBe('bytes');
  await expect(download(`${server.url}/loop`, {})).rejects.toThrow('too many redirects');
  await expect(download(`${server.url}/absent`, {})).rejects.toThrow('HTTP 404');
});
