import { expect, test } from 'vitest';
import { Metrics } from '../../../lib/runtime/metrics.ts';
import { expiryGauge } from '../../../server/credentials.ts';
import { requestMetrics } from '../../../server/routes/route-metrics.ts';
import { alertRules, ALERTS_FILE, promtool, scrapedFrom, testAlerts } from '../../support/promtool.ts';

const [HOUR, DAY] = [60, 24 * 60];
const replica = (pod) => ({ job: 'updraft', namespace: 'updraft-system', pod, instance: `${pod}:8080` });
const steady = (value) => `${value}+0x200`;
const rising = (step) => `0+${step}x200`;
/** A time so long before the test's start that it is `minutes` old at minute 10. */
const oldAtTen = (minutes) => steady((10 - minutes) * 60);

const PAUSE = 'updraft_pool_paused_timestamp_seconds{pool="web",what="removals"}';
const roll = (reason) => `updraft_pool_roll_blocked_timestamp_seconds{pool="web",reason="${reason}"}`;
const drain = (cause) => `updraft_pool_drain_blocked_timestamp_seconds{pool="web",cause="${cause}"}`;
const breaker = (kind) => `updraft_pool_tripped_breakers{pool="web",kind="${kind}"}`;
const launches = (outcome) => `updraft_launches_total{pool="web",outcome="${outcome}"}`;
const steps = (outcome) => `updraft_reconcile_seconds_count{controller="claims",outcome="${outcome}"}`;
const requests = (code) => `updraft_http_requests_total{route="filter",code="${code}"}`;
const FAILED = 'updraft_failed_nodes_total{pool="web",reason="ResourceMissing"}';
const EXPIRY = 'updraft_certificate_expiry_timestamp_seconds';
const latency = (quick) =>
  Object.fromEntries(
    Object.entries({ 0.5: quick, 2: 100, '+Inf': 100 }).map(([le, count]) => [
      `updraft_http_request_seconds_bucket{route="mutate",le="${le}"}`,
      rising(count),
    ]),
  );

/**
 * For each alert: series of replica a that fire it at minute `at` with these labels, but not at minute `early`, and sets of
 * series that never do. Replica b exports `other`.
 */
const CASES = {
  UpdraftNoLeader: {
    firing: { updraft_leader: steady(0) },
    other: { updraft_leader: steady(0) },
    quiet: [{ updraft_leader: steady(1) }],
    early: 4,
    at: 6,
    labels: {},
  },
  UpdraftCacheStale: {
    firing: { updraft_cache_fresh: steady(0) },
    other: { updraft_cache_fresh: steady(1) },
    quiet: [{ updraft_cache_fresh: '0 0 0 1+0x20' }],
    early: 4,
    at: 6,
    labels: replica('a'),
  },
  // Replica b led before, and still has the count that it last saw.
  UpdraftPodsUnplaced: {
    firing: { updraft_leader: steady(1), 'updraft_pending_pods{state="unplaced"}': steady(2) },
    other: { updraft_leader: steady(0), 'updraft_pending_pods{state="unplaced"}': steady(7) },
    quiet: [{ updraft_leader: steady(1), 'updraft_pending_pods{state="planned"}': steady(2) }],
    early: 14,
    at: 16,
    labels: { ...replica('a'), state: 'unplaced' },
  },
  UpdraftLaunchesFailing: {
    firing: { [launches('unavailable')]: rising(1) },
    quiet: [{ [launches('launched')]: rising(1) }, { [launches('unavailable')]: `0 ${steady(3)}` }],
    early: 19,
    at: 22,
    labels: { pool: 'web' },
  },
  UpdraftNodesFailing: {
    firing: { [FAILED]: rising(1) },
    quiet: [{ [FAILED]: `0 ${steady(1)}` }],
    early: 1,
    at: 10,
    labels: { pool: 'web' },
  },
  UpdraftPoolPaused: {
    firing: { [PAUSE]: oldAtTen(4 * HOUR) },
    quiet: [{ [PAUSE]: oldAtTen(HOUR) }],
    labels: { pool: 'web', what: 'removals' },
  },
  UpdraftRollBlocked: {
    firing: { [roll('PoolFull')]: oldAtTen(HOUR) },
    quiet: [
      { [roll('Budget')]: oldAtTen(DAY) },
      { [roll('Protected')]: '-86400+0x13 stale', [roll('PodDisruptionBudget')]: `_x14 ${steady(-86400)}` },
    ],
    early: 14,
    at: 17,
    labels: { pool: 'web', reason: 'PoolFull' },
  },
  UpdraftRollOverdue: {
    firing: { [roll('Budget')]: oldAtTen(7 * DAY) },
    quiet: [{ [roll('PoolFull')]: oldAtTen(8 * DAY) }],
    labels: { pool: 'web', reason: 'Budget' },
  },
  UpdraftBreakerTripped: {
    firing: { [breaker('boot')]: steady(1) },
    quiet: [{ [breaker('shape')]: steady(1) }],
    early: 4,
    at: 6,
    labels: { pool: 'web', kind: 'boot' },
  },
  UpdraftOfferingsBarred: {
    firing: { [breaker('shape')]: steady(2) },
    quiet: [{ [breaker('boot')]: steady(1) }, { [breaker('gang')]: '1+0x10 stale' }],
    early: 59,
    at: 61,
    labels: { pool: 'web', kind: 'shape' },
  },
  // Replica a takes over at minute 8, and the age goes on.
  UpdraftDrainBlocked: {
    firing: { [drain('PodDisruptionBudget')]: `_x8 ${oldAtTen(15)}` },
    other: { [drain('PodDisruptionBudget')]: '-300+0x6 stale' },
    quiet: [{ [drain('Job')]: oldAtTen(HOUR) }],
    labels: { pool: 'web', cause: 'PodDisruptionBudget' },
  },
  UpdraftDrainOverdue: {
    firing: { [drain('Job')]: oldAtTen(6 * HOUR) },
    quiet: [{ [drain('Volume')]: oldAtTen(DAY) }],
    labels: { pool: 'web', cause: 'Job' },
  },
  UpdraftControllerErrors: {
    firing: { [steps('error')]: rising(1) },
    quiet: [{ [steps('done')]: rising(1), [steps('error')]: steady(4) }],
    early: 19,
    at: 22,
    labels: { controller: 'claims' },
  },
  UpdraftWebhookSlow: { firing: latency(90), quiet: [latency(100)], at: 12, labels: { route: 'mutate' } },
  UpdraftSchedulerRefused: {
    firing: { [requests(403)]: rising(1) },
    quiet: [{ [requests(200)]: rising(1) }],
    at: 12,
    labels: {},
  },
  // A replica that serves no certificate exports 0.
  UpdraftCertificateExpiring: {
    firing: { [EXPIRY]: steady(6 * 86400) },
    quiet: [{ [EXPIRY]: steady(30 * 86400) }, { [EXPIRY]: steady(0) }],
    early: 59,
    at: 61,
    labels: replica('a'),
  },
};

test('promtool accepts the rules, and each alert has a case', async () => {
  expect(await promtool('check', 'rules', ALERTS_FILE)).toBe('');
  expect(alertRules().map(({ alert }) => alert)).toEqual(Object.keys(CASES));
});

test("the cases' series have the labels that serve gives them", () => {
  const { registry } = new Metrics();
  for (const register of [requestMetrics, expiryGauge]) register(registry);
  const inputs = Object.values(CASES).flatMap(({ firing, quiet }) => [firing, ...quiet]);
  for (const series of inputs.flatMap(Object.keys)) {
    const name = /^\w+/.exec(series)[0].replace(/_(bucket|count)$/, '');
    const labels = [...series.matchAll(/(\w+)="/g)]
      .map(([, label]) => label)
      .filter((label) => label !== 'le');
    expect(labels, series).toEqual(registry.getSingleMetric(name).labelNames);
  }
});

test.each(alertRules())('$alert fires when it should, and not otherwise', async (rule) => {
  const { firing, other = {}, quiet, early = 9, at = 11, labels } = CASES[rule.alert];
  const input = (own) =>
    Object.entries({ a: own, b: other }).flatMap(([pod, all]) =>
      Object.entries(all).map(([series, values]) => ({ series: scrapedFrom(pod, series), values })),
    );
  const expecting = (minute, alerts) => ({
    alertname: rule.alert,
    eval_time: `${minute}m`,
    exp_alerts: alerts,
  });
  const summary = rule.annotations.summary.replace(/\{\{ \$labels\.(\w+) \}\}/g, (_, key) => labels[key]);
  const alert = { exp_labels: { ...labels, ...rule.labels }, exp_annotations: { summary } };
  const groups = [
    { input_series: input(firing), alert_rule_test: [expecting(early, []), expecting(at, [alert])] },
    ...quiet.map((series) => ({ input_series: input(series), alert_rule_test: [expecting(at, [])] })),
  ];
  expect(await testAlerts(groups.map((group) => ({ interval: '1m', ...group })))).toBe('');
});
