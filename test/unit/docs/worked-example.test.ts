// Holds the numbers of the worked example in docs/planner.md to the command's output and to the packer itself.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { dive } from '../../../lib/planner/packing/dive.ts';
import { Knapsack } from '../../../lib/planner/packing/knapsack.ts';
import { totalCost } from '../../../lib/planner/packing/problem.ts';
import { relax } from '../../../lib/planner/packing/relaxation.ts';
import { ROOT } from '../../support/pages.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const [page, sample] = [read('docs/planner.md'), read('docs/samples/packing.yaml')];
/** The page without its line breaks and the padding of its tables. */
const prose = page.replaceAll(/\s+/g, ' ');

function plan(input) {
  const args = ['--import', './test/support/no-network.mjs', 'dist/server/main.js', 'plan', '-f', '-'];
  const env = { AWS_EC2_METADATA_DISABLED: 'true' };
  return execFileSync(process.execPath, args, { cwd: ROOT, env, input, encoding: 'utf8' });
}

const objects = parseAllDocuments(sample).map((document) => document.toJS());
const sizeOf = ({ cpu, memory }) => [cpu, parseInt(memory)];
const types = objects[0].spec.instanceTypes;
const bins = types.map(({ capacity, offerings: [{ price }] }, id) => ({
  id,
  room: sizeOf(capacity),
  cost: Number(price),
  price: Number(price),
}));
const deployments = objects.filter(({ kind }) => kind === 'Deployment');
const demand = deployments.map(({ spec }) => {
  const size = sizeOf(spec.template.spec.containers[0].resources.requests);
  return { item: { size, allowed: Uint8Array.of(1, 1, 1), groups: [], caps: [] }, count: spec.replicas };
});

const PLENTY = 1e6;
function search() {
  const meter = { steps: 0 };
  return { bins, knapsack: new Knapsack(meter), meter };
}
const bestFilling = (bin, values) =>
  search().knapsack.fill(bin, values, 0, { rounds: 'exact', branches: PLENTY }).best.parts;

const dollars = (amount) => `$${amount.toFixed(2)}`;
const typeOf = ({ id }) => `\`${types[id].name}\``;
const contentsOf = (parts) =>
  demand
    .flatMap(({ item }, index) =>
      parts
        .filter((part) => part.item === item)
        .map(({ count }) => `${count} \`${deployments[index].metadata.name}\``),
    )
    .join(', ');
const worthOf = (parts, values) =>
  parts.reduce((sum, { item, count }) => sum + count * values.find((each) => each.item === item).value, 0);

function expectTableOf({ uses, cost }) {
  for (const { pattern, level } of uses) {
    const cells = [Number(level.toFixed(6)), dollars(level * pattern.bin.cost)].join(' | ');
    expect(prose).toContain(`| ${typeOf(pattern.bin)} with ${contentsOf(pattern.parts)} | ${cells} |`);
  }
  expect(prose).toContain(`| Total | | ${dollars(cost)} |`);
}

describe("the planner's worked example", () => {
  // With no steps to spend, the relaxation stops at its first patterns.
  const [first, last] = [relax(demand, [], search(), 0), relax(demand, [], search(), PLENTY)];

  it('states the pods and types of its sample', () => {
    for (const { id, room, price } of bins)
      expect(prose).toContain(`| ${typeOf({ id })} | ${room[0]} | ${room[1]}Gi | ${dollars(price)} |`);
    for (const [index, { item }] of demand.entries()) {
      const [name, [cpu, memory]] = [deployments[index].metadata.name, item.size];
      expect(prose).toMatch(new RegExp(`\`${name}\` pods that each need ${cpu} CPUs? and ${memory}Gi`));
    }
  });

  it('shows what the command prints', () => {
    expect(page).toContain(`\`\`\`\n${plan(sample)}\`\`\``);
  });

  it('has the first solution, its dual prices and the patterns that they lead to', () => {
    expectTableOf(first);
    const [api, cache] = first.values.map(({ value }) => dollars(value));
    expect(prose).toContain(`\`compute\` node, so its price is ${api}.`);
    expect(prose).toContain(`\`large\` one, so its price is ${cache}.`);
    for (const bin of bins) {
      const parts = bestFilling(bin, first.values);
      const cells = [
        typeOf(bin),
        contentsOf(parts),
        dollars(worthOf(parts, first.values)),
        dollars(bin.price),
      ];
      expect(prose).toContain(`| ${cells.join(' | ')} |`);
    }
  });

  it('has the last solution, its proof and its rounding', () => {
    expectTableOf(last);
    for (const bin of bins) {
      const worth = dollars(worthOf(bestFilling(bin, last.values), last.values));
      expect(prose.replace('node is worth', 'node')).toContain(`the best ${typeOf(bin)} node ${worth}`);
    }
    const terms = last.values.map(({ count, value }) => `${count} × ${dollars(value)}`);
    expect(prose).toContain(`${terms.join(' + ')} = ${dollars(last.cost)}.`);
    expect(prose).toContain(`so the plan costs ${dollars(totalCost(dive(demand, last, search(), PLENTY)))}.`);
  });

  it('has the optimum and the output for the larger Deployments', () => {
    const counts = /With (\d+) `api` and (\d+) `cache` replicas/.exec(prose).slice(1).map(Number);
    const larger = demand.map(({ item }, index) => ({ item, count: counts[index] }));
    expect(prose).toContain(`its optimum is ${dollars(relax(larger, [], search(), PLENTY).cost)},`);
    const output = plan(sample.replaceAll(/(?<=replicas: )\d+/g, () => counts.shift()));
    expect(page).toContain(`\`\`\`\n${output.split('\n\n').at(-1)}\`\`\``);
  });
});
