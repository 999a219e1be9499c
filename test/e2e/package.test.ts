import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { run, scratchFolder } from '../support/package.ts';
import { ROOT } from '../support/pages.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const { scripts: _scripts, ...manifest } = JSON.parse(read('package.json'));

/** Packs a copy with no scripts, since npm would rebuild the dist that other tests are running. */
async function packAndUnpack() {
  const [copy, folder] = [scratchFolder(), scratchFolder()];
  const filter = (path) => !['node_modules', '.git'].some((name) => path === join(ROOT, name));
  cpSync(ROOT, copy, { recursive: true, filter });
  writeFileSync(join(copy, 'package.json'), JSON.stringify(manifest));
  const [{ filename, files }] = JSON.parse(await run(copy, 'npm', 'pack', '--json', '--offline'));
  await run(folder, 'tar', '-xzf', join(copy, filename), '--strip-components=1');
  return { folder, files: files.map(({ path }) => path) };
}

function importedPackages(file) {
  const imports = read(file).matchAll(
    /(?:^import |^(?:import|export) .* from |\bimport\(|\brequire(?:\.resolve)?\()['"]([^.'"][^'"]*)/gm,
  );
  return [...imports]
    .map(([, name]) => name)
    .filter((name) => !isBuiltin(name))
    .map((name) => name.split('/', name.startsWith('@') ? 2 : 1).join('/'));
}

it('packs only what runs, and plans with nothing but its declared dependencies', async () => {
  const { folder, files } = await packAndUnpack();
  const tops = new Set(files.map((file) => file.split('/')[0]));
  expect(tops).toEqual(
    new Set(['LICENSE', 'README.md', 'deploy', 'dist', 'docs', 'examples', 'package.json']),
  );
  const built = files.filter((file) => file.startsWith('dist/') && !file.startsWith('dist/bundle/'));
  const source = (file) => join(ROOT, file.slice('dist/'.length).replace(/\.js$/, '.ts'));
  expect(built.filter((file) => !existsSync(source(file)))).toEqual([]);
  expect(new Set(built.flatMap(importedPackages))).toEqual(new Set(Object.keys(manifest.dependencies)));

  for (const name of Object.keys(manifest.dependencies)) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), link);
  }
  const bin = join(folder, manifest.bin.updraft);
  expect(await run(folder, bin, '--version')).toBe(`${manifest.version}\n`);
  expect(await run(folder, bin, 'serve', '--help')).toContain('Usage: updraft serve');
  expect(readFileSync(join(folder, 'dist/bundle/LICENSES.txt'), 'utf8')).toContain('== node-forge ');
  expect(await run(folder, bin, 'plan', '-f', 'examples/sliced-gpus.yaml')).toContain('Placed 8 of 8 pods');
  writeFileSync(join(folder, 'pods.csv'), 'name,start,duration,cpu,memory\njob,0,60,1,1Gi\n');
  const page = await run(
    folder,
    bin,
    'replay',
    '-f',
    'examples/fuse.yaml',
    '--trace',
    'pods.csv',
    '-o',
    'html',
  );
  expect(page).toMatch(/var uPlot=.*new uPlot\(/s);
}, 240_000);

it('locks dependencies without naming a registry', () => {
  const { packages } = JSON.parse(read('package-lock.json'));
  expect(Object.keys(packages).filter((path) => 'resolved' in packages[path])).toEqual([]);
});
