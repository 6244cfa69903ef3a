// The in-sync check under bash, given what is hard to get from a real cluster on demand.
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect, test } from 'vitest';
import { inSync } from '../../functions/kafka/pods/scripts.ts';
import { run } from '../../shared/local/cluster/programs.ts';

/** The verdict of the pod with ordinal 1. The tool fails without a report, and with the server's variables. */
async function isInSync(role, report?: string) {
  const folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-probe-'));
  const server = createServer((socket) => socket.once('data', () => socket.end(Buffer.alloc(1)))).listen(
    0,
    '127.0.0.1',
  );
  await once(server, 'listening');
  if (report !== undefined) await writeFile(path.join(folder, 'report'), report);
  const [shell, flag, script] = inSync(role);
  const relocated = script
    .replace(/localhost\/\d+/, `127.0.0.1/${server.address().port}`)
    .replace('/tmp/', './')
    .replace(/timeout \d+ \/opt[^`]*/, `sh -c '[ -z "$KAFKA_OPTS$JMX_PORT" ] && cat report'`);
  const options = {
    cwd: folder,
    env: { PATH: process.env.PATH, POD_NAME: 'k-1', KAFKA_OPTS: '-javaagent:x', JMX_PORT: '9999' },
  };
  const passed = await run(shell, [flag, relocated], options).then(
    () => true,
    () => false,
  );
  server.close();
  await rm(folder, { recursive: true });
  return passed;
}

test.each([
  ['Leader: 0\tReplicas: 0,1,2\tIsr: 0,2', false],
  ['Leader: 0\tReplicas: 1,0\tIsr: 0,11', false],
  ['Leader: 0\tReplicas: 0,1,2\tIsr: 0,1', true],
  ['Leader: 0\tReplicas: 0,11,12\tIsr: 0', true],
  ['Leader: none\tReplicas: 0,1\tIsr: 0', true],
  ['Leader: 0\tReplicas: 1,0,2\tIsr: 0\tAdding Replicas: 1\tRemoving Replicas: ', true],
  ['Leader: 0\tReplicas: 2,0,1\tIsr: 0\tAdding Replicas: 2\tRemoving Replicas: 1', false],
])('broker 1, given %j, is in sync: %s', async (partition, expected) => {
  expect(await isInSync('broker', `\tTopic: t\tPartition: 0\t${partition}\tElr: 1\tLastKnownElr: \n`)).toBe(expected);
});

test.each([
  ['9001 d 50 0 90000 89500 Follower', true],
  ['9001 d 10 40 90000 20000 Follower', false],
  ['9001 d -1 51 -1 -1 Follower', false],
  ['9002 d 50 0 90000 90000 Follower', false],
])('controller 9001, given %j, is in sync: %s', async (row, expected) => {
  const header = 'NodeId DirectoryId LogEndOffset Lag LastFetchTimestamp LastCaughtUpTimestamp Status';
  const report = [header, '9000 d 50 0 90000 90000 Leader', row].join('\t\n').replaceAll(' ', ' \t');
  expect(await isInSync('controller', report)).toBe(expected);
});

test.each(['broker', 'controller'])('a new %s is not in sync while its tool fails', async (role) => {
  expect(await isInSync(role)).toBe(false);
});
