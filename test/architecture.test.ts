import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';

const LAYERS = [
  'cli',
  'testing',
  'local',
  'deploy',
  'files',
  'runtime',
  'webhooks',
  'hosts',
  'events',
  'dispatch',
  'reconcile',
  'apply',
  'schemas',
  'definition',
  'kube',
  'telemetry',
];

function importsUnder(root) {
  const files = readdirSync(root, { recursive: true }).filter((file) => file.endsWith('.ts'));
  return files.flatMap((file) => {
    const specifiers = readFileSync(path.join(root, file), 'utf8').matchAll(/(?:from |import\()'([^']+)'/g);
    return [...specifiers].map(([, specifier]) => ({
      from: file.split(path.sep)[0],
      to: specifier.startsWith('.') ? path.join(path.dirname(file), specifier).split(path.sep)[0] : undefined,
      folders: specifier.startsWith('.')
        ? [file, path.join(path.dirname(file), specifier)].map(path.dirname)
        : undefined,
      line: `${file} imports ${specifier}`,
      specifier,
    }));
  });
}

function inCycles(imports) {
  const reachedFrom = (start) => {
    const reached = new Set(imports.get(start));
    for (const next of reached) for (const further of imports.get(next) ?? []) reached.add(further);
    return reached;
  };
  return [...imports.keys()].filter((start) => reachedFrom(start).has(start));
}

test("the framework's imports point one way", () => {
  const internal = importsUnder('shared').filter(({ from, to }) => to && from !== 'index.ts' && to !== 'index.ts');
  expect(new Set(internal.map(({ from }) => from))).toEqual(new Set(LAYERS));
  expect(internal.filter(({ from, to }) => LAYERS.indexOf(to) < LAYERS.indexOf(from)).map(({ line }) => line)).toEqual(
    [],
  );
});

test('no subfolder imports itself by way of another', () => {
  const imports = new Map();
  for (const { folders } of importsUnder('shared')) {
    const areSubfolders = folders?.every((folder) => folder.includes(path.sep));
    if (areSubfolders && folders[0] !== folders[1])
      imports.set(folders[0], new Set(imports.get(folders[0])).add(folders[1]));
  }
  expect(inCycles(imports)).toEqual([]);
});

test('no folder of the Kafka operator imports itself by way of another', () => {
  const imports = new Map();
  for (const { folders } of importsUnder('functions/kafka')) {
    if (folders && folders[0] !== folders[1]) imports.set(folders[0], new Set(imports.get(folders[0])).add(folders[1]));
  }
  expect(inCycles(imports)).toEqual([]);
});

test('no file of the core imports itself by way of another', () => {
  const imports = new Map();
  for (const { line, specifier } of importsUnder('shared/reconcile')) {
    const file = line.split(' ')[0];
    imports.set(file, new Set(imports.get(file)).add(path.join(path.dirname(file), specifier)));
  }
  expect(inCycles(imports)).toEqual([]);
});

test('only the writers of the core can write to a child', () => {
  const sources = readdirSync('shared/reconcile/execute').map((file) => `shared/reconcile/execute/${file}`);
  const raw = [...sources, ...readdirSync('shared/apply').map((file) => `shared/apply/${file}`)].filter((file) =>
    /\bKubeClient\b/.test(readFileSync(file, 'utf8')),
  );
  expect(raw).toEqual([]);
});

test('our functions use only what any author can', () => {
  const libraries = ['croner', '@platformatic/kafka', '@peculiar/x509', '@keycloak/keycloak-admin-client', 'undici'];
  const isAllowed = ({ from, to, specifier }) =>
    to ? to === from : libraries.includes(specifier) || /^(stillpoint(\/schemas)?|zod|node:.+)$/.test(specifier);
  expect(
    importsUnder('functions')
      .filter((entry) => !isAllowed(entry))
      .map(({ line }) => line),
  ).toEqual([]);
});

test("the README's example is the website function", () => {
  expect(readFileSync('README.md', 'utf8')).toContain(readFileSync('functions/website/index.ts', 'utf8'));
});
