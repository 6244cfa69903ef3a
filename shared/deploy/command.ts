// How the programs of an image are run.

/** V8 sizes its heap by the memory that it sees, so on a large node an instance would hold twice what it needs. */
export const NODE_FLAGS = ['--max-semi-space-size=4', '--heap-growing-percent=20'];

export const WATCHER = 'stillpoint-watcher.mjs';

export const commandOf = (file: string): string[] => [...NODE_FLAGS, `/app/${file}`];
