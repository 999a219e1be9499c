// The routes of `status --web`. They show the user's cluster, so they answer only a page opened at the printed address.
import { hash, timingSafeEqual } from 'node:crypto';
import { extname } from 'node:path';
import express, { type Express, type Request } from 'express';
import type { StatusFeed } from '../../lib/tools/web/feed.ts';
import { liveUpdate } from '../../lib/tools/web/update.ts';

const HEADERS = {
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'Cache-Control': 'no-store',
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
};

/** Any port will do, since an SSH tunnel may change it. A name that a stranger's DNS points at loopback will not. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

export interface StatusSite {
  /** The first part of every path. It is no cookie, because a browser sends those to every port of a host. */
  readonly token: string;
  readonly files: ReadonlyMap<string, string>;
  readonly feed: Pick<StatusFeed, 'read'>;
  readonly onError: (error: unknown) => void;
}

function refusal({ headers, path }: Request, token: string): string | undefined {
  const { host = '', origin, 'sec-fetch-site': site = 'none', 'sec-fetch-dest': destination } = headers;
  if (!LOOPBACK_HOST.test(host)) return 'This page is served only as 127.0.0.1 or localhost.';
  // A link may lead here from anywhere, as from a terminal that runs in a browser.
  const isOwn = site === 'none' || site === 'same-origin' || destination === 'document';
  if (!isOwn || (origin !== undefined && origin !== `http://${host}`))
    return 'Other sites may not read this page.';
  const digest = (text: string): Buffer => hash('sha256', text, 'buffer');
  if (timingSafeEqual(digest(path.split('/')[1] ?? ''), digest(token))) return undefined;
  return 'Open the whole address that updraft status --web printed. It is new for each run.';
}

export function statusSite({ token, files, feed, onError }: StatusSite): Express {
  const app = express().disable('x-powered-by').disable('etag').enable('strict routing');
  app.use((request, response, next) => {
    response.set(HEADERS).type('text');
    const refused = refusal(request, token);
    if (refused) response.status(403).send(`${refused}\n`);
    else if (request.method !== 'GET')
      response.status(405).set('Allow', 'GET').send('This page only reads.\n');
    else next();
  });
  app.get(`/${token}`, (_request, response) => response.redirect(`/${token}/`));
  for (const [name, text] of files)
    app.get(`/${token}/${name.replace('index.html', '')}`, (_request, response) =>
      response.type(extname(name)).send(text),
    );
  app.get(`/${token}/update`, async (request, response) => {
    try {
      response.type('json').send(liveUpdate(await feed.read(), request.query));
    } catch (error) {
      onError(error);
      response.status(500).type('text').send('The cluster could not be read.\n');
    }
  });
  app.use((_request, response) => response.status(404).send('There is no such page.\n'));
  return app;
}
