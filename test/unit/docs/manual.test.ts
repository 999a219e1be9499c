import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { readPage, readPages, ROOT } from '../../support/pages.ts';

const FOR_CONTRIBUTORS = ['CONTRIBUTING.md', 'docs/architecture.md', 'docs/testing.md'];

it('reaches every page by links from the README', () => {
  const pages = new Map(readPages().map((page) => [page.path, page]));
  const reached = new Set(['README.md']);
  for (const path of reached) {
    for (const link of pages.get(path)?.links ?? []) reached.add(join(dirname(path), link.split('#')[0]));
  }
  expect([...pages.keys()].filter((path) => !reached.has(path))).toEqual([]);
});

it.each(FOR_CONTRIBUTORS)('%s names files and folders that exist', (page) => {
  const paths = readPage(page).spans.filter((span) =>
    /^(certs|deploy|examples|lib|server|test)\/\S*$/.test(span),
  );
  expect(paths).not.toEqual([]);
  expect(paths.filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});

it('tells contributors only of functions, types and fields that the code has', () => {
  const code = ['lib', 'server', 'test/support'].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('.ts'))
      .flatMap((name) => readFileSync(join(ROOT, folder, name), 'utf8').split(/\W+/)),
  );
  const words = new Set(code);
  const names = ['CONTRIBUTING.md', 'docs/architecture.md']
    .flatMap((page) => readPage(page).spans)
    .filter((span) => /^\w+$/.test(span));
  expect(names).toContain('providerContract');
  expect(names.filter((name) => !words.has(name))).toEqual([]);
});
