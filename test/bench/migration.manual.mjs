// Counts how many of the manifests that AWS publishes for Karpenter import and plan as they are, and gives the reason
// for each of the rest. BLUEPRINTS names a checkout of aws-samples/karpenter-blueprints, and PROVIDER one of
// aws/karpenter-provider-aws. OUT may name a folder in which each file's input and output are kept. A few minutes.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { table, targets } from './support/report.mjs';

const { BLUEPRINTS, PROVIDER, OUT } = process.env;
if (!BLUEPRINTS || !PROVIDER) {
  console.error('Set BLUEPRINTS and PROVIDER to the two checkouts. docs/benchmarks.md names their commits.');
  process.exit(2);
}

const UPDRAFT = join(import.meta.dirname, '../../dist/server/main.js');
const ROLE = 'nodes';
const PLACEHOLDERS = {
  CLUSTER_NAME: 'prod',
  KARPENTER_NODE_IAM_ROLE_NAME: ROLE,
  AWS_REGION: 'us-east-1',
  AZ: 'us-east-1a',
  AVAILABILITY_ZONE: 'us-east-1a',
};
const KARPENTERS = /^apiVersion: *"?(karpenter\.|eks\.amazonaws)/m;
const WORKLOAD = /^kind: *(Deployment|Job|StatefulSet|Pod)\b/m;
const WINDOWS = /^ *(- *)?(alias|amiFamily): *"?windows/im;

const filled = (text) =>
  text.replace(/<<(\w+)>>|\$\{(\w+)\}|\$(\w+)/g, (whole, ...names) => {
    const name = names.slice(0, 3).find(Boolean);
    return Object.hasOwn(PLACEHOLDERS, name) ? PLACEHOLDERS[name] : whole;
  });

function yamlFiles(checkout, folder) {
  return readdirSync(join(checkout, folder), { recursive: true })
    .filter((name) => name.endsWith('.yaml'))
    .sort((a, b) => a.localeCompare(b))
    .map((name) => join(checkout, folder, name))
    .map((path) => ({ name: relative(checkout, path), text: filled(readFileSync(path, 'utf8')) }));
}

/** The NodePool that the blueprints' Terraform makes, from its here-document. */
function defaultPool() {
  const terraform = readFileSync(join(BLUEPRINTS, 'cluster/terraform/karpenter.tf'), 'utf8');
  const bodies = [...terraform.matchAll(/<<-YAML\n([^]*?)\n *YAML/g)].map(([, body]) => body);
  return bodies.find((body) => /^ *kind: NodePool/m.test(body)).replaceAll(/^ {4}/gm, '');
}

function run(label, name, args, texts) {
  const input = texts.join('\n---\n');
  const env = { ...process.env, AWS_REGION: '', AWS_DEFAULT_REGION: '' };
  const result = spawnSync(process.execPath, [UPDRAFT, ...args, '-f', '-'], { input, env, encoding: 'utf8' });
  if (OUT) {
    const stem = join(OUT, label, name);
    mkdirSync(dirname(stem), { recursive: true });
    writeFileSync(stem, input);
    writeFileSync(`${stem}.out`, result.stdout + result.stderr);
  }
  return { name, ...result };
}

function reasonOf({ status, stdout, stderr }) {
  const lines = stderr.split('\n').filter(Boolean);
  if (status !== 3) return lines[0];
  return lines.find((line) => line.includes(': needs ')) ?? JSON.parse(stdout).unplaced[0].reason;
}

const blueprints = yamlFiles(BLUEPRINTS, 'blueprints');
const all = [...blueprints, ...yamlFiles(PROVIDER, 'examples')];

const manifests = all.filter(({ text }) => KARPENTERS.test(text));
const linux = manifests.filter(({ text }) => !WINDOWS.test(text));
const imports = (label, files, ...flags) =>
  files.map(({ name, text }) => run(label, name, ['import', ...flags], [text]));

/** A blueprint's workload is planned with the default pool and what else its folder holds, and an example alone. */
function companions(file) {
  if (!blueprints.includes(file)) return [];
  const others = blueprints.filter(
    ({ name, text }) =>
      dirname(name) === dirname(file.name) && !WORKLOAD.test(text) && !basename(name).includes('automode'),
  );
  return [defaultPool(), ...others.map(({ text }) => text)];
}

const plans = all
  .filter(({ name, text }) => WORKLOAD.test(text) && !name.includes('auto-mode/'))
  .map((file) => {
    const scaled = file.text.replaceAll(/replicas: 0\b/g, 'replicas: 3');
    return run('plan', file.name, ['plan', '-o', 'json'], [scaled, ...companions(file)]);
  });

const bare = imports('import', linux);
const again = linux.filter((_, index) => bare[index].status !== 0);
const groups = {
  'import, Linux': bare,
  'import --node-role, Linux': [
    ...bare.filter(({ status }) => status === 0),
    ...imports('import-with-role', again, '--node-role', ROLE),
  ],
  'import, Windows': imports(
    'import',
    manifests.filter((file) => !linux.includes(file)),
  ),
  plan: plans,
};

const exiting = (results, code) => results.filter(({ status }) => status === code).length;
for (const [label, results] of Object.entries(groups)) {
  console.log(`\n${label}:`);
  for (const each of results.filter(({ status }) => status !== 0))
    console.log(`  ${each.name}: exit ${each.status}: ${reasonOf(each)}`);
}
table(
  Object.entries(groups).map(([command, results]) => ({
    command,
    files: results.length,
    'exit 0': exiting(results, 0),
    'exit 3': exiting(results, 3),
    'exit 2': exiting(results, 2),
  })),
);
targets(
  ['import --node-role, Linux', 'plan'].map((label) => ({
    name: `${label}: share that exits 0`,
    value: exiting(groups[label], 0) / groups[label].length,
    atLeast: 0.9,
  })),
);
