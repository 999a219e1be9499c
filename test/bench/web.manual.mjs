// The built `status --web` in Chromium, over a changing fleet of 5,000 nodes against one of 50, in the same run.
// Set UPDRAFT_CHROMIUM if Chromium is not at /usr/bin/chromium.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { withStandIn } from './support/replica.mjs';
import { table, targets } from './support/report.mjs';

const UPDRAFT = fileURLToPath(new URL('../../dist/server/main.js', import.meta.url));
const SECONDS = 15;
const EVENTS_A_SECOND = 100;

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

/** Runs in the page. It scrolls in every frame, and turns a page now and then, so that every row is drawn anew. */
async function browse(seconds) {
  const frames = [];
  const start = performance.now();

  for (let [last, turns] = [start, 0]; last - start < seconds * 1000;) {
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
    scrollTo(0, (now - start) % 1500);
    if (now - start < turns * 1500) continue;
    turns++;
    document.getElementById('page-Next')?.click();
  }
  const answers = performance
    .getEntriesByType('resource')
    .filter(({ name, startTime }) => name.includes('/update') && startTime > start);
  return {
    frames: frames.slice(1),
    answers: answers.map(({ duration }) => duration),
    bytes: Math.max(...answers.map(({ decodedBodySize }) => decodedBodySize)),
    elements: document.querySelectorAll('*').length,
    isLive: !document.body.classList.contains('lost'),
  };
}

const measure = (browser, nodes) =>
  withStandIn(nodes, async ({ api, kubeconfig }) => {
    const command = spawn(process.execPath, [UPDRAFT, 'status', '--web', '--kubeconfig', kubeconfig], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const ended = once(command, 'exit');
    const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
    try {
      const [line] = await Promise.race([once(createInterface(command.stdout), 'line'), ended]);
      if (typeof line !== 'string') throw new Error('status --web ended before it printed its address');
      await page.goto(/http\S+/.exec(line)[0]);
      await page.waitForSelector('#node-table', { timeout: 120_000 });
      const [seen] = await Promise.all([
        page.evaluate(browse, SECONDS),
        api.call('churn', EVENTS_A_SECOND, SECONDS),
      ]);
      if (!seen.isLive) throw new Error('the page lost its connection');
      return {
        nodes,
        'median frame, ms': quantile(seen.frames, 0.5),
        'p99 frame, ms': quantile(seen.frames, 0.99),
        'median update, ms': quantile(seen.answers, 0.5),
        'slowest update, ms': quantile(seen.answers, 1),
        'update, kB': seen.bytes / 1000,
        elements: seen.elements,
      };
    } finally {
      await page.close();
      command.kill('SIGINT');
      await ended;
    }
  });

const executablePath = process.env.UPDRAFT_CHROMIUM ?? '/usr/bin/chromium';
const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
try {
  const [small, large] = [await measure(browser, 50), await measure(browser, 5000)];
  const ratio = (key) => large[key] / small[key];
  const ratios = Object.fromEntries(Object.keys(small).map((key) => [key, ratio(key)]));
  table([small, large, { ...ratios, nodes: 'ratio' }]);
  targets(
    ['median frame, ms', 'update, kB', 'elements'].map((key) => ({
      name: `${key.split(',')[0]}, at 5,000 nodes against 50`,
      value: ratio(key),
      atMost: 1.25,
    })),
  );
} finally {
  await browser.close();
}
