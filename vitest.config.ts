import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path: string): string => fileURLToPath(new URL(`shared/${path}`, import.meta.url));

const SLOW = 'test/**/*.slow.test.ts';

export const tier = (name: string, test: object) => ({
  resolve: {
    alias: {
      'stillpoint/schemas': source('schemas/index.ts'),
      'stillpoint/testing': source('testing/index.ts'),
      stillpoint: source('index.ts'),
    },
  },
  test: {
    name,
    // A worker keeps its modules from file to file, and with them its API server: see `useCluster`.
    isolate: false,
    // A loaded function is compiled already, and Vite would take a second to compile it again.
    server: { deps: { external: [/function\.mjs$/] } },
    // These bound a hang on a busy machine. No test measures speed.
    testTimeout: 180_000,
    hookTimeout: 300_000,
    ...test,
  },
});

export default defineConfig({
  test: {
    projects: [tier('quick', { include: ['test/**/*.test.ts'], exclude: [SLOW] }), tier('slow', { include: [SLOW] })],
    globalSetup: 'test/support/global-setup.ts',
    // Tests spend much of their time waiting, and each worker costs an API server's memory.
    maxWorkers: Math.min(availableParallelism() + 1, 6),
  },
});
