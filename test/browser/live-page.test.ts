import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../lib/runtime/clock.ts';
import { livePageFiles } from '../../lib/tools/web/files.ts';
import * as build from '../support/builders.ts';
import { startSite } from '../support/status-site.ts';
import { createWorld } from '../unit/controllers/world.ts';
import { useChromium } from './chromium.ts';

const newPage = useChromium();
const SCRIPTS = new URL('../../dist/lib/report/browser/', import.meta.url);
const HOSTILE = `<img src=x onerror=alert(1)>"'</td><script>alert(1)</script>`;

function node(name, labels, ready = 'True') {
  const dumped = build.dumpedNode(name, labels);
  return { ...dumped, status: { ...dumped.status, conditions: [{ type: 'Ready', status: ready }] } };
}

const nodes = (count) => Array.from({ length: count }, (_, index) => node(`node-${index + 1}`));

/** `trouble` gathers console messages, errors, dialogs and requests for anything but the page's own address. */
async function open(objects, { context = 'lab', width = 1366 } = {}) {
  const world = createWorld();
  // The overlay would promise a device for the Nodes that a test brings.
  if (objects.length > 0) world.api.remove('NodeOverlay', 'fuse');
  for (const object of objects) world.api.put(object);
  await world.start();
  const files = livePageFiles(context, SCRIPTS);
  const site = await startSite(world, { files });
  const page = await newPage({ viewport: { width, height: 768 } });
  const trouble = [];
  for (const event of ['console', 'pageerror', 'dialog'])
    page.on(event, (what) => trouble.push(what.text?.() ?? what));
  page.on('request', (request) => request.url().startsWith(site.address) || trouble.push(request.url()));
  await page.goto(site.address);
  const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  await sees('#pulse', /^Live/);
  const focused = () => page.evaluate(() => document.activeElement.id);
  return { world, site, files, page, trouble, sees, focused };
}

test('follows a pod from pending to its node, and asks no other address', async () => {
  const { world, page, trouble, sees } = await open([]);
  await sees('#nodes', 'There are no nodes yet');
  world.addPending('app', 1, { cpu: 3 });
  await world.clock.advance(10 * SECOND);
  await sees('[id="row:default-1"]', 'Booting');
  await sees('#pending', 'default/app-0');
  world.boot('default-1', { 'smarter-devices/fuse': '10' });
  world.bind('app-0', 'default-1');
  await world.clock.advance(10 * SECOND);
  await sees('[id="row:default-1"]', /Ready.*3 of .*0 of 10 fuse/s);
  await sees('#headline', '1 node costs $1.00/h. Nothing needs a look.');
  await page
    .locator('.u-over')
    .hover({ position: { x: (await page.locator('.u-over').boundingBox()).width - 1, y: 9 } });
  await sees('#reading', '$1.00/h');
  expect(trouble).toEqual([]);
});

test.each([1366, 380])('keeps names as text, and within a window of %i pixels', async (width) => {
  const long = 'x'.repeat(253);
  const objects = [node(HOSTILE, { 'node.kubernetes.io/instance-type': HOSTILE }, 'False'), node(long)];
  const { page, trouble, sees } = await open([...objects, build.dumpedPod(HOSTILE, HOSTILE)], {
    context: HOSTILE,
    width,
  });
  await page.locator('#nodes').getByRole('button', { name: HOSTILE }).click();
  for (const region of ['h1', '#trouble', '#details h2', '#details table']) await sees(region, HOSTILE);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
  await page.fill('#filter', `${HOSTILE}!`);
  await sees('#nodes', `No node matches “${HOSTILE}!”`);
  expect(await page.locator('body img, body script').count()).toBe(0);
  expect(trouble).toEqual([]);
});

test('works from the keyboard, and a reload keeps the choices', async () => {
  const { page, sees, focused } = await open(nodes(12));
  await page.keyboard.press('/');
  await page.keyboard.type('node-1');
  await sees('#pages', '4 matching nodes');
  for (const key of ['ArrowDown', 'j', 'Enter']) await page.keyboard.press(key);
  await sees('#details h2', 'node-10');
  await page.keyboard.press('ArrowDown');
  await sees('#details h2', 'node-11');
  await page.reload();
  await sees('#details h2', 'node-11');
  expect(await page.inputValue('#filter')).toBe('node-1');
  await page.press('[id="node:node-11"]', 'Enter');
  expect(await focused()).toBe('close');
  await page.keyboard.press('Escape');
  expect([await page.isHidden('#drawer'), await focused()]).toEqual([true, 'node:node-11']);
});

test('an update keeps the place, the focus, the selected text and an unfolded list', async () => {
  const { world, page, sees, focused } = await open(nodes(45));
  for (let index = 0; index < 9; index++) world.addPending(`huge${index}`, 1, { cpu: 100 + index });
  await world.clock.advance(10 * SECOND);
  await page.click('#more-trouble summary');
  await page.focus('[id="node:node-30"]');
  await page.evaluate(() => getSelection().selectAllChildren(document.getElementById('node:node-30')));
  const top = async () => (await page.locator('[id="node:node-30"]').boundingBox()).y;
  const before = await top();

  // A note is added at the top, and the last row moves to the first place.
  world.api.put(node('node-45', {}, 'False'));
  await world.clock.advance(10 * SECOND);
  await sees('#trouble', 'Not ready');
  expect(await page.locator('#node-table tbody tr').first().getAttribute('id')).toBe('row:node-45');
  expect(Math.abs((await top()) - before)).toBeLessThan(2);
  expect([await focused(), await page.evaluate(() => String(getSelection()))]).toEqual([
    'node:node-30',
    'node-30',
  ]);
  expect(await page.locator('#more-trouble[open]').count()).toBe(1);
});

test('a node stays selected when it registers under a name of its own', async () => {
  const { world, page, sees, focused } = await open([]);
  world.addPending('app', 1, { cpu: 3 });
  await world.clock.advance(10 * SECOND);
  await page.click('[id="node:default-1"]');
  const { providerID } = world.api.find('NodeClaim', 'default-1').status;
  world.api.put({ ...node('ip-10-0-0-1'), spec: { providerID } });
  await world.clock.advance(10 * SECOND);
  for (const place of ['#details h2', 'tr[aria-current=true]']) await sees(place, 'ip-10-0-0-1');
  expect(await focused()).toBe('node:default-1');
});

test('says when the API server or the command is lost, and comes back', async () => {
  const { world, site, files, page, sees } = await open(nodes(1));
  const looks = async () => [
    await page.textContent('#pulse'),
    await page.locator('.lost').count(),
    await page.title(),
  ];
  const LOST = ['Not live', 1, 'Not live · Updraft status'];
  site.source.isFresh = () => false;
  await sees('#notice', 'The API server is not answering');
  expect(await looks()).toEqual(LOST);
  site.stop();
  await sees('#notice', 'The updraft command is not answering');
  expect(await looks()).toEqual(LOST);

  world.api.put(node('node-2'));
  await world.clock.advance(MINUTE);
  const again = await startSite(world, { files, port: site.port });
  await sees('[id="row:node-2"]', 'Ready');
  expect([await looks(), await page.textContent('#notice')]).toEqual([
    [expect.stringMatching(/^Live/), 0, 'Updraft status'],
    '',
  ]);

  again.stop();
  await startSite(world, { files, port: site.port, token: 'another' });
  await sees('#notice', 'This address is from an earlier run');
});

test('5,000 nodes make a page of bounded size, on which any of them can be found', async () => {
  const { page, sees, trouble } = await open([...nodes(4999), node('z-broken', {}, 'False')]);
  await sees('#pages', '1–50 of 5,000 nodes');
  expect(await page.locator('#node-table tbody tr').first().getAttribute('id')).toBe('row:z-broken');
  await page.click('#page-Next');
  await sees('#pages', '51–100 of 5,000 nodes');
  expect(await page.locator('*').count()).toBeLessThan(1500);
  await page.fill('#filter', 'node-4321');
  await sees('[id="row:node-4321"]', 'Ready');
  expect(trouble).toEqual([]);
});
