import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { parseManifests, readManifests } from '../../shared/files/read-manifests.ts';
import { toYaml } from '../../shared/files/to-yaml.ts';
import { findBinaries } from '../../shared/local/cluster/binaries.ts';

const folder = mkdtempSync(path.join(tmpdir(), 'stillpoint-files-'));
afterAll(() => rmSync(folder, { recursive: true }));

const HEAD = 'apiVersion: example.com/v1\nkind: Note\nmetadata: {name: a}\n';
const YAML = `${HEAD}spec:\n  text: |\n    é\n    b\n`;
const NOTE = { apiVersion: 'example.com/v1', kind: 'Note', metadata: { name: 'a' }, spec: { text: 'é\nb\n' } };

async function read(content) {
  const file = path.join(folder, 'note.yaml');
  writeFileSync(file, content);
  return (await readManifests([file])).map(({ object }) => object);
}

test.each([
  ['CRLF', YAML.replaceAll('\n', '\r\n'), 1],
  ['a byte-order mark', `\ufeff${YAML}`, 1],
  ["PowerShell's UTF-16", Buffer.from(`\ufeff${YAML}`, 'utf16le'), 1],
  ['comments and empty documents', `# a\n---\n---\n${YAML}--- # b\n\n---\n${YAML}...\n`, 2],
  ['JSON with tabs', JSON.stringify(NOTE, null, '\t'), 1],
  ['JSON objects in a row', `${JSON.stringify(NOTE, null, 2)}\n${JSON.stringify(NOTE)}\n`, 2],
  ['a List', toYaml([{ apiVersion: 'v1', kind: 'List', items: [NOTE, NOTE] }]), 2],
  [
    "the API's own list",
    toYaml([{ ...NOTE, kind: 'NoteList', items: [{ metadata: NOTE.metadata, spec: NOTE.spec }] }]),
    1,
  ],
  [
    'the output of kubectl get',
    toYaml([
      {
        ...NOTE,
        metadata: {
          name: 'a',
          uid: 'u',
          resourceVersion: '1',
          generation: 2,
          creationTimestamp: null,
          managedFields: [],
        },
      },
    ]),
    1,
  ],
])('%s reads as the clean file does', async (_, content, count) => {
  expect(await read(content)).toEqual(Array(count).fill(NOTE));
});

test('a folder gives its manifests in order, and each knows its file and line', async () => {
  const samples = path.join(folder, 'samples');
  mkdirSync(path.join(samples, 'inner.yaml'), { recursive: true });
  writeFileSync(path.join(samples, 'b.yml'), `${HEAD}---\n# second\n${HEAD}`);
  writeFileSync(path.join(samples, 'a.json'), JSON.stringify(NOTE));
  writeFileSync(path.join(samples, 'kustomization.yaml'), 'resources: [b.yml]');
  writeFileSync(path.join(samples, 'README.md'), 'Notes');
  const sources = (await readManifests([samples])).map(({ source }) => path.basename(source));
  expect(sources).toEqual(['a.json:1', 'b.yml:1', 'b.yml:6']);
});

test('objects with a generateName get names of their own', async () => {
  const run = HEAD.replace('name: a', 'generateName: run-');
  const names = parseManifests(`${run}---\n${run}`, 'runs.yaml').map(({ object }) => object.metadata.name);
  expect([...new Set(names)]).toEqual(Array(2).fill(expect.stringMatching(/^run-\w{5}$/)));
});

const bomb = [...'bcdefghij'].map((name, index) => `${name}: &${name} [${Array(9).fill(`*${'abcdefghi'[index]}`)}]`);

test.each([
  ['# nothing\n', 'There are no objects in'],
  [`${HEAD}spec:\n\ttext: a`, 'note.yaml:5: this is not valid YAML or JSON: tab'],
  [HEAD + HEAD, 'note.yaml:4: the field apiVersion is given twice'],
  [HEAD.replace(' ', '\u00a0'), 'Replace its no-break spaces'],
  [`\`\`\`yaml\n${HEAD}\`\`\``, 'Remove the ``` lines'],
  ['- a', 'note.yaml:1: this is not a Kubernetes object'],
  [HEAD.replace('apiVersion', 'apiversion'), 'apiVersion is missing. Is apiversion a misspelling of it?'],
  [HEAD.replace('name: a', 'name: a, lables: {}'), 'metadata.lables is unknown. Did you mean labels?'],
  [HEAD.replace('name: a', 'name: a, labels: {v: 1.10}'), 'metadata.labels.v must be text'],
  [HEAD.replace('name: a', 'name: no'), 'metadata.name must be text'],
  [`${HEAD}spec: {id: 12345678901234567890}`, 'spec.id is a number that cannot be held exactly'],
  [`${HEAD}spec:\n  text: {{ .Values.text }}`, 'spec.text has a map for a key'],
  [`${HEAD}a: &a [x]\n${bomb.join('\n')}`, 'aliases that expand too far'],
  [`${HEAD}spec: &a [*a]`, 'aliases that expand too far'],
  [`${HEAD}spec: ${'['.repeat(50_000)}`, /nest/],
  [Buffer.from(YAML, 'latin1'), 'note.yaml holds bytes that are not text. Save it as UTF-8.'],
  [Buffer.alloc(2 ** 24 + 1, '#'), 'larger than 16 MiB'],
])('mistake %# is refused with its place', async (content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test('a syntax error does not quote the file', async () => {
  await expect(read(`${HEAD}stringData:\n  password: hunter2: x`)).rejects.toThrow(/^(?!.*hunter2).*note.yaml:5/s);
});

describe('compared with kubectl', async () => {
  const { kubectl = 'kubectl' } = await findBinaries({});
  const readByKubectl = (input) =>
    JSON.parse(
      execFileSync(kubectl, ['patch', '--local', '-f', '-', '--type=merge', '-p', '{}', '-o', 'json'], {
        input,
        encoding: 'utf8',
      }),
    );

  const SCALARS =
    '0644 0o644 0x1F -0x1F 0b11 08 09.5 1_000 _1 1e3 1.e3 .5 -.5 ._5 +1 1. 1.10 1:30 2001-12-14 2001-12-14T21:59:43Z y N yEs On off ~ Null nULL 1e999 0.1.2 12e03 = << 0x 00 -010 100m'.split(
      ' ',
    );

  test('scalars, keys, anchors, merges and loose indentation mean the same', () => {
    const text = `${HEAD}spec:
  scalars:\n${SCALARS.map((scalar) => `  - ${scalar}\n`).join('')}
  tagged: [!!str 12, !!int "12", !!binary aGk=]
  keys: {on: 1, 010: 2, "<<": 3}
  base: &base {a: 1, b: 1}
  merged: [{<<: *base, a: 2}, {a: 2, <<: *base}, {<<: [{a: 3}, *base]}]
  command: [
  "a", "b
  c"
]
  empty:
`;
    expect(parseManifests(text, 'file')[0].object).toEqual(readByKubectl(text));
  });

  test('what we print is read back unchanged', () => {
    const unit = fc.constantFrom(...'a01 \n\n\t\r:#-.\'"\\|é😀\0\x1b\x7f\x85\xa0\u2028\ufeff');
    const texts = [...SCALARS, '.inf', ...fc.sample(fc.string({ unit }), { seed: 1, numRuns: 3000 })];
    const object = {
      ...NOTE,
      spec: { texts, keys: Object.fromEntries(texts.map((text) => [text, text])), numbers: [1e21, 1e-7, -0.5] },
    };
    expect(readByKubectl(toYaml([object]))).toEqual(object);
    expect(parseManifests(toYaml([object]), 'file')[0].object).toEqual(object);
  });
});
