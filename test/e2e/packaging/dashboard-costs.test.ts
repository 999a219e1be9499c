import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scrapedFrom, testAlerts } from '../../support/promtool.ts';

const DASHBOARD = new URL('../../../deploy/chart/monitoring/dashboard.json', import.meta.url);
const { panels } = JSON.parse(readFileSync(DASHBOARD, 'utf8'));

/** Dollars an hour. */
const RATES = { 'use="pods",pod_namespace="shop"': 6, 'use="idle",pod_namespace=""': 3 };
/** One replica leads for an hour, the other for the next, and then the first again. It is scraped each minute. */
const input_series = Object.entries(RATES).flatMap(([labels, rate]) => {
  const series = `updraft_cost_dollars_total{pool="web",${labels}}`;
  const term = `${rate / 120}+${rate / 60}x59 stale`;
  return [
    { series: scrapedFrom('a', series), values: `${term} _x59 ${term}` },
    { series: scrapedFrom('b', series), values: `_x60 ${term}` },
  ];
});

test("the dashboard's dollars add up across changes of leader", async () => {
  const wanted = {
    'Hourly cost by namespace': 9,
    'Hourly cost that no pod uses': 3,
    'Spent in this period, by namespace': 27,
    'Spent in this period, by pool': 27,
  };
  const promql_expr_test = Object.entries(wanted).map(([name, dollars]) => {
    const { targets } = panels.find(({ title }) => title === name);
    const total = targets.map(({ expr }) => `sum(${expr.replace('$__range', '3h')})`).join(' + ');
    return {
      expr: `abs((${total}) / ${dollars} - 1) < bool 0.01`,
      eval_time: '179m30s',
      exp_samples: [{ labels: '{}', value: 1 }],
    };
  });
  expect(await testAlerts([{ interval: '1m', input_series, promql_expr_test }])).toBe('');
});
