import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { temporaryDirectory } from '../support/control-plane.ts';
import { UPDRAFT } from '../support/sandbox.ts';

function findChromium() {
  const onPath = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)));
  const found = process.env.UPDRAFT_CHROMIUM ?? onPath.find((file) => existsSync(file));
  if (!found) throw new Error('No Chromium on PATH. Install it, or set UPDRAFT_CHROMIUM to its executable.');
  return found;
}

/** Runs one Chromium for the tests of a file. The result opens a page that is closed when the test ends. */
export function useChromium() {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: findChromium(),
      args: ['--disable-gpu', '--disable-quic'],
    });
  });
  afterAll(() => browser?.close());
  return async function newPage(options) {
    const page = await browser.newPage(options);
    onTestFinished(() => page.close());
    return page;
  };
}

/** For the pages that a command prints. */
export function usePages() {
  const newPage = useChromium();
  let dir;
  beforeAll(async () => void (dir = await temporaryDirectory()));
  afterAll(() => rm(dir, { recursive: true, force: true }));

  /** Opens the page that the command prints. `trouble` gathers console messages, errors and requests for anything else. */
  return async function open(args, objects, options = {}) {
    const { stdout, stderr } = spawnSync(process.execPath, [UPDRAFT, ...args, '-o', 'html'], {
      input: JSON.stringify(objects),
      encoding: 'utf8',
      maxBuffer: Infinity,
    });
    expect(stderr.replace(/^Replaying .*\n/gm, '')).toBe('');
    const url = pathToFileURL(join(dir, 'page.html'));
    await writeFile(url, stdout);
    const page = await newPage({ offline: true, ...options });
    const trouble = [];
    page.on('console', (message) => trouble.push(message.text()));
    page.on('pageerror', (error) => trouble.push(error.message));
    page.on('request', (request) => request.url() !== url.href && trouble.push(request.url()));
    await page.goto(url.href);
    return { page, trouble, bytes: stdout.length };
  };
}
