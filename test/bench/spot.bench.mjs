// What spreading spot costs, and how much of a burst is left in one type and zone. The types are the built-in catalog's.
// No spot prices are shipped, so each type and zone gets a seeded 30% to 50% of the type's on-demand price.
import { builtinCatalog } from '../../dist/lib/capacity/builtin-catalog.js';
import { plan } from '../../dist/lib/planner/plan.js';
import { capacityPoolOf } from '../../dist/lib/planner/spot.js';
import { table, targets } from './support/report.mjs';
import { snapshotOf } from './support/snapshot.mjs';
import { asSources, CLUSTER, deployments, dice, times } from './support/workloads.mjs';

const SEEDS = 10;
const ZONES = ['a', 'b', 'c'];

function spotCluster({ between }) {
  const instanceTypes = builtinCatalog().spec.instanceTypes.map(({ offerings: [listed], ...type }) => ({
    ...type,
    offerings: ZONES.map((zone) => ({
      zone,
      capacityType: 'spot',
      price: ((Number(listed.price) * between(300, 500)) / 1000).toFixed(5),
    })),
  }));
  const [nodeClass, pool, ...daemons] = CLUSTER;
  const requirements = [{ key: 'updraft.dev/capacity-type', operator: 'In', values: ['spot'] }];
  return [
    { ...nodeClass, kind: 'InstanceCatalog', spec: { instanceTypes } },
    { ...nodeClass, spec: { catalog: 'bench' } },
    { ...pool, spec: { template: { spec: { ...pool.spec.template.spec, requirements } } } },
    ...daemons,
  ];
}

function largestShare({ nodes, hourlyCost }) {
  const spend = new Map();
  for (const { shape } of nodes)
    spend.set(capacityPoolOf(shape), (spend.get(capacityPoolOf(shape)) ?? 0) + shape.price);
  return Math.max(...spend.values()) / hourlyCost;
}

const mean = (values) => values.reduce((total, each) => total + each, 0) / values.length;

const rows = [
  [1, 500],
  [5, 100],
  [5, 1000],
].map(([apps, replicas]) => {
  const runs = times(SEEDS, (seed) => {
    const roll = dice(seed);
    const burst = times(apps, () => ({
      cpu: roll.oneOf(500, 1000, 2000),
      memory: roll.oneOf(1024, 2048, 4096),
      replicas,
    }));
    const { snapshot } = snapshotOf(asSources([...spotCluster(roll), ...deployments(burst)]));
    const pools = snapshot.pools.map((pool) => ({ ...pool, spot: undefined }));
    return [{ ...snapshot, pools }, snapshot].map((each) => {
      const start = process.cpuUsage();
      const planned = plan(each, { bound: false });
      return { ...planned, ms: process.cpuUsage(start).user / 1000 };
    });
  });
  const extra = runs.map(([byPrice, spread]) => 100 * (spread.hourlyCost / byPrice.hourlyCost - 1));
  return {
    burst: `${apps} x ${replicas} pods`,
    nodes: mean(runs.map(([, spread]) => spread.nodes.length)),
    'largest share by price, %': 100 * mean(runs.map(([byPrice]) => largestShare(byPrice))),
    'when spread, %': 100 * mean(runs.map(([, spread]) => largestShare(spread))),
    'extra cost, %': mean(extra),
    'at worst, %': Math.max(...extra),
    'CPU ms by price': mean(runs.map(([byPrice]) => byPrice.ms)),
    'CPU ms when spread': mean(runs.map(([, spread]) => spread.ms)),
  };
});

table(rows);
targets([
  { name: 'extra cost, %', value: Math.max(...rows.map((row) => row['extra cost, %'])), atMost: 10 },
  { name: 'largest share of the largest burst, %', value: rows.at(-1)['when spread, %'], atMost: 50 },
]);
