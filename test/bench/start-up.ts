import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import type { Arena } from './arena.ts';
import { launch, type Program } from './contenders.ts';
import { Relay } from './relay.ts';

const STARTS = 7;
const BARE = `import { createServer } from 'node:http';
  const server = createServer((request, response) => response.end());
  server.listen(0, '127.0.0.1', () => console.log('Listening on port ' + server.address().port));`;

/** Milliseconds from the start of a process to its answer to one event for a settled parent. */
export async function timeStarts(arena: Arena, program: Program) {
  const { folder } = arena.embedded;
  const bare = path.join(folder, 'bare.mjs');
  await writeFile(bare, BARE);
  const [parent] = await arena.createParents(1);
  const time = async (file: string) => {
    const start = performance.now();
    const instance = await launch(arena, { ...program, bundle: file });
    await new Relay(instance.url).announce('ADDED', parent);
    const elapsed = performance.now() - start;
    await instance.stop();
    return elapsed;
  };
  // Settles the parent.
  await time(program.bundle);
  const times = { bundle: [] as number[], bare: [] as number[] };
  for (let round = 0; round < STARTS; round++) {
    times.bare.push(await time(bare));
    times.bundle.push(await time(program.bundle));
  }
  await arena.clear();
  return times;
}
