import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import packageJson from '../../package.json' with { type: 'json' };

const pages = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...readdirSync('docs').map((name) => `docs/${name}`)];
const proseOf = (page) => readFileSync(page, 'utf8').replace(/^```.*?^```$/gms, '');
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every link between the pages leads somewhere', () => {
  const broken = pages.flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? path.join(path.dirname(page), file) : page;
      return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});

test('the README leads to every page', () => {
  expect(pages.slice(1).filter((page) => !proseOf('README.md').includes(`](${page})`))).toEqual([]);
});

test("the changelog and the tutorial have the package's version", () => {
  expect(/^## (.*)$/m.exec(proseOf('CHANGELOG.md'))[1]).toBe(packageJson.version);
  expect(readFileSync('docs/tutorial.md', 'utf8')).toContain(`stillpoint-${packageJson.version}.tgz`);
});
