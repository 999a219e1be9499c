import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { API_VERSION } from '../../../lib/api/kind.ts';
import { KINDS } from '../../../lib/api/kinds.ts';
import { createProgram } from '../../../server/program.ts';
import { pod, pool } from '../../support/builders.ts';
import { readPage, readPages, ROOT } from '../../support/pages.ts';

const pages = readPages();
const { scripts } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const inRepository = (path) => existsSync(join(ROOT, path));

/** The built CLI, with no network, and no variable of a cloud or a cluster. */
function updraft(args, input = '') {
  const node = ['--import', './test/support/no-network.mjs', 'dist/server/main.js'];
  const env = { AWS_EC2_METADATA_DISABLED: 'true' };
  const options = { cwd: ROOT, env, input, encoding: 'utf8', maxBuffer: 2 ** 26 } as const;
  return spawnSync(process.execPath, [...node, ...args], options);
}

function objectsOf(text) {
  return parseAllDocuments(text).map((document) => {
    if (document.errors.length > 0) throw document.errors[0];
    return document.toJS();
  });
}

function faults({ schema }, object) {
  return schema.safeParse(object).error?.issues ?? [];
}

function schemaFaults(object) {
  if (!object?.apiVersion?.startsWith('updraft.dev')) return [];
  const kind = KINDS.find((each) => each.kind === object.kind);
  return kind ? faults(kind, object) : [`${object.kind} is not a kind`];
}

/** Whether a bare `spec` is right for some kind, but for the fields that it leaves out. */
function fitsSomeKind({ spec }) {
  return KINDS.filter(({ internal }) => !internal).some((each) =>
    faults(each, { apiVersion: API_VERSION, kind: each.kind, metadata: { name: 'a' }, spec }).every(
      ({ path }) => path.length === 2 && !(path[1] in spec),
    ),
  );
}

/** Adds the simulated classes that pools name, and that a page leaves to another. */
function withClasses(objects) {
  const missing = objects
    .map((object) => object.spec?.template?.spec?.nodeClassRef)
    .filter((ref) => ref?.kind === 'SimulatedNodeClass')
    .filter((ref) => !objects.some(({ kind, metadata }) => kind === ref.kind && metadata.name === ref.name))
    .map(({ kind, name }) => ({ apiVersion: API_VERSION, kind, metadata: { name }, spec: {} }));
  return { apiVersion: 'v1', kind: 'List', items: [...objects, ...missing] };
}

function updraftArguments(commands) {
  return commands.flatMap((words) => {
    if (words[0] === 'updraft') return [words.slice(1)];
    const through = ['node dist/server/main.js', 'npx updraft'].includes(words.slice(0, 2).join(' '));
    return through ? [words.slice(2)] : [];
  });
}

/** What the real program says against a command line, with every action taken out. */
function refusal(args) {
  const program = createProgram().version('0');
  for (const command of [program, ...program.commands]) {
    command.exitOverride().configureOutput({ writeOut: () => {}, writeErr: () => {} });
  }
  for (const command of program.commands) command.action(() => {});
  try {
    program.parse(args, { from: 'user' });
    return undefined;
  } catch (error) {
    return error.exitCode === 0 ? undefined : `updraft ${args.join(' ')}: ${error.message}`;
  }
}

function unknownWords([name, ...rest]) {
  const command = createProgram().commands.find((each) => each.name() === name);
  if (!command) return ['--help', '--version'].includes(name) || /^[A-Z…]/.test(name) ? [] : [name];
  const flags = ['--help', ...command.options.flatMap(({ short, long }) => [short, long])];
  const own = rest.includes('--') ? rest.slice(0, rest.indexOf('--')) : rest;
  return own.filter((word) => /^-./.test(word) && !flags.includes(word.split('=')[0]));
}

function needsOnlyTheRepository(args) {
  const files = args.filter((_, index) => ['-f', '--filename'].includes(args[index - 1]));
  return args.includes('--builtin') || (files.length > 0 && files.every(inRepository));
}

function resolves(page, link) {
  const [file, anchor] = link.split('#');
  const target = file ? join(dirname(page), decodeURI(file)) : page;
  if (!inRepository(target)) return false;
  return !anchor || !target.endsWith('.md') || readPage(target).anchors.includes(anchor);
}

describe.each(pages)('$path', ({ path, yaml, json, commands, mentions, links }) => {
  it('has YAML and JSON that parse, and objects that pass their schemas', () => {
    const objects = [...yaml.flatMap(objectsOf), ...json.map((text) => JSON.parse(text))];
    expect(objects.flatMap(schemaFaults)).toEqual([]);
    const parts = objects.filter((object) => Object.keys(object ?? {}).join() === 'spec');
    expect(parts.filter((part) => !fitsSomeKind(part))).toEqual([]);
  });

  it('has command lines that the program accepts', () => {
    expect(updraftArguments(commands).map(refusal).filter(Boolean)).toEqual([]);
    expect(updraftArguments(mentions).flatMap(unknownWords)).toEqual([]);
  });

  it('names scripts and files that exist', () => {
    const all = [...commands, ...mentions];
    const run = all.filter(([program, verb]) => program === 'npm' && verb === 'run');
    const names = run.map((words) => words.slice(2).find((word) => !word.startsWith('-')));
    expect(names.filter((name) => name && !(name in scripts))).toEqual([]);
    const files = all.flat().filter((word) => /^(\.\/)?(deploy|docs|examples|test)\/[\w./-]*$/.test(word));
    expect(files.filter((file) => !inRepository(file))).toEqual([]);
  });

  it('has links that resolve', () => {
    expect(links.filter((link) => !/^\w+:/.test(link) && !resolves(path, link))).toEqual([]);
  });
});

describe('offline, the built CLI', () => {
  const lines = pages.flatMap(({ commands }) => updraftArguments(commands).filter(needsOnlyTheRepository));
  it.each([...new Map(lines.map((args) => [args.join(' '), args]))])('runs updraft %s', (_line, args) => {
    const { status, stdout, stderr } = updraft(args);
    // Explaining a pod that cannot be placed is what the command is for.
    expect(args[0] === 'explain' ? [0, 3] : [0], stderr).toContain(status);
    expect(stdout).not.toBe('');
  });

  const blocks = pages.flatMap(({ path, yaml }) =>
    yaml
      .map((text, index) => ({ path, number: index + 1, text }))
      .filter(({ text }) =>
        /^kind: (NodePool|NodeOverlay|Balloon|Pod|Job|Deployment|StatefulSet)$/m.test(text),
      ),
  );
  it.each(blocks)('plans YAML block $number of $path', ({ text }) => {
    const { status, stderr } = updraft(['plan', '-f', '-'], JSON.stringify(withClasses(objectsOf(text))));
    // A block may ask for a device that only another block's overlay offers.
    expect([0, 3], stderr).toContain(status);
  });

  // Azure's class has no catalog, so planning it would ask Azure.
  const classes = pages.flatMap(({ path, yaml }) =>
    yaml
      .map(objectsOf)
      .flatMap((objects) =>
        objects
          .filter(({ kind }) => kind === 'EC2NodeClass' || kind === 'SimulatedNodeClass')
          .map(({ kind, metadata }) => ({ path, kind, name: metadata.name, objects })),
      ),
  );
  it.each(classes)('places a pod with the $kind of $path', ({ kind, name, objects }) => {
    const items = [...objects, pool('p', { nodeClassRef: { kind, name } }), pod('p', { cpu: 1 })];
    const { status, stderr } = updraft(['plan', '-f', '-'], JSON.stringify(items));
    expect(status, stderr).toBe(0);
  });

  it.each([
    ['docs/plan.md', 'plan -f examples/sliced-gpus.yaml'],
    ['docs/explain.md', 'explain warehouse -f docs/images/plan.yaml'],
  ])('prints what %s shows', (page, line) => {
    const block = `\`\`\`\n${updraft(line.split(' ')).stdout}\`\`\``;
    expect(readFileSync(join(ROOT, page), 'utf8')).toContain(block);
  });

  it.each([
    ['README.md', 'plan -f examples/fuse.yaml'],
    ['docs/saving.md', 'plan --repack -f docs/samples/cluster.yaml'],
  ])('prints the excerpt that %s shows', (page, line) => {
    const [excerpt] = readPage(page).outputs;
    expect(excerpt).toMatch(/\$\d/);
    expect(updraft(line.split(' ')).stdout).toContain(excerpt);
  });

  // A file that holds its own pool stands alone. Any other is planned with the rest of its folder.
  const examples = readdirSync(join(ROOT, 'examples'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.yaml'))
    .map((name) => join('examples', name))
    .map((path) => ({ path, objects: objectsOf(readFileSync(join(ROOT, path), 'utf8')) }));
  // That one has only Kueue's objects, so there is nothing in it to plan.
  const plannable = examples.filter(({ path }) => path !== 'examples/kueue/queue.yaml');
  const split = plannable
    .filter(({ objects }) => !objects.some((object) => object?.kind === 'NodePool'))
    .map(({ path }) => dirname(path));
  const inputs = new Set(plannable.map(({ path }) => (split.includes(dirname(path)) ? dirname(path) : path)));

  it.each(examples)('can take the objects of $path', ({ objects }) => {
    expect(objects.flatMap(schemaFaults)).toEqual([]);
  });

  // It follows a gallery's newest image, so the Azure provider's tests plan it against their fake.
  inputs.delete('examples/azure/gpu-gallery.yaml');
  // So they do with this one, which reads its AKS cluster.
  inputs.delete('examples/azure/starter.yaml');
  it.each([...inputs])('places every pod of %s', (input) => {
    const { status, stdout, stderr } = updraft(['plan', '-f', input, '-o', 'json']);
    expect(status, stderr).toBe(0);
    expect(JSON.parse(stdout).nodes).not.toEqual([]);
  });
});

describe('the checks themselves', () => {
  it('refuse a wrong flag, value, field, file and anchor', () => {
    expect(refusal(['plan', '-f', 'a', '--no-such'])).toMatch(/unknown option/);
    expect(refusal(['plan', '-f', 'a', '-o', 'xml'])).toMatch(/Allowed choices/);
    expect(unknownWords(['serve', '--no-such'])).toEqual(['--no-such']);
    expect(fitsSomeKind({ spec: { cachedImage: [] } })).toBe(false);
    expect(resolves('README.md', 'docs/none.md')).toBe(false);
    expect(resolves('README.md', 'docs/plan.md#none')).toBe(false);
  });

  it('find commands, blocks and links in the pages', () => {
    const { commands, mentions, yaml, links } = readPage('docs/sandbox.md');
    expect(updraftArguments(commands)).toContainEqual(['sandbox', '--dir', '/tmp/lab']);
    expect(mentions).toContainEqual(['updraft', 'demo']);
    expect(yaml).not.toEqual([]);
    expect([...links, ...readPage('docs/plan.md').links]).toContain('images/plan.png');
  });
});
