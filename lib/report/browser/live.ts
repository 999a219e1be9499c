// Runs in the browser, and keeps the page of `status --web` up to date. It asks again only after it has drawn an
// answer, so nothing queues up behind a slow page, and it does not ask while its tab is hidden.
import type { Idiomorph as Morpher } from 'idiomorph';
import type { BillSteps, LiveUpdate } from '../page/live-update.ts';
import { billChart } from './bill-chart.ts';

declare const Idiomorph: typeof Morpher;

const INTERVAL = 1000;
/** The page stops calling itself live when an answer takes this long. */
const PATIENCE = 5000;
const GIVE_UP = 60_000;

const NOTICES = {
  stale: 'The API server is not answering, or refuses to. Trying again.',
  unreachable: 'The updraft command is not answering. Trying again.',
  failed: 'The updraft command could not read the cluster, and its terminal says why. Trying again.',
  expired: 'This address is from an earlier run. Open the one that updraft status --web has printed.',
};

const byId = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;
const [filter, order] = [byId('filter') as HTMLInputElement, byId('order') as HTMLSelectElement];

/** What the viewer has chosen. It is kept in the address, so that a reload keeps it. */
const choices = new URLSearchParams(location.hash.slice(1));
const drawn = new Map<string, string>();
let drawBill: ((bill: BillSteps) => void) | undefined;
let shownAt: number | undefined;
let asking: AbortController | undefined;
let timer: number | undefined;

function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

function showConnection(problem?: keyof typeof NOTICES): void {
  const time = shownAt === undefined ? '' : new Date(shownAt).toTimeString().slice(0, 8);
  document.body.classList.toggle('lost', problem !== undefined);
  byId('pulse').className = `badge ${problem ? 'bad' : 'good'}`;
  setText(byId('pulse'), problem ? 'Not live' : `Live at ${time}`);
  const notice = byId('notice');
  if (!problem) return notice.replaceChildren();
  if (!document.title.startsWith('Not live')) document.title = `Not live · ${document.title}`;
  const since =
    shownAt === undefined ? '' : ` The page has not changed since ${new Date(shownAt).toLocaleString()}.`;
  setText(
    notice.firstElementChild ?? notice.appendChild(document.createElement('p')),
    NOTICES[problem] + since,
  );
}

function draw({ time, stale, title, regions, bill }: LiveUpdate): void {
  const focused = document.activeElement?.id;
  for (const [id, html] of Object.entries(regions)) {
    if (drawn.get(id) === html) continue;
    drawn.set(id, html);
    void Idiomorph.morph(byId(id), html, {
      morphStyle: 'innerHTML',
      // Whether a list is unfolded is the viewer's choice.
      callbacks: { beforeAttributeUpdated: (name) => name !== 'open' },
    });
  }
  // A browser drops the focus of a row that has moved.
  if (focused && document.activeElement === document.body)
    document.getElementById(focused)?.focus({ preventScroll: true });
  document.querySelector('.columns')?.removeAttribute('hidden');
  (drawBill ??= billChart(byId('chart'), byId('reading')))(bill);
  document.title = title;
  shownAt = time;
  showConnection(stale ? 'stale' : undefined);
}

async function refresh(): Promise<void> {
  clearTimeout(timer);
  asking?.abort();
  if (document.hidden) {
    byId('pulse').className = 'badge quiet';
    setText(byId('pulse'), 'Paused');
    document.title = 'Updraft';
    return;
  }
  const { signal } = (asking = new AbortController());
  const late = setTimeout(() => shownAt !== undefined && showConnection('unreachable'), PATIENCE);
  try {
    const response = await fetch(`update?${choices.toString()}`, {
      signal: AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP)]),
    });
    if (response.ok) draw((await response.json()) as LiveUpdate);
    else showConnection(response.status === 403 ? 'expired' : 'failed');
  } catch {
    if (!signal.aborted) showConnection('unreachable');
  }
  clearTimeout(late);
  if (!signal.aborted) timer = setTimeout(() => void refresh(), INTERVAL);
}

function choose(changes: Readonly<Record<string, string>>): void {
  for (const [name, value] of Object.entries(changes)) {
    if (value) choices.set(name, value);
    else choices.delete(name);
  }
  history.replaceState(null, '', `#${choices.toString()}`);
  const [wanted, span] = [choices.get('filter') ?? '', choices.get('span') ?? 'day'];
  if (filter.value !== wanted) filter.value = wanted;
  order.value = choices.get('order') ?? 'trouble';
  byId('drawer').hidden = !choices.has('node');
  for (const button of byId('spans').querySelectorAll('button'))
    button.ariaPressed = String(button.dataset.span === span);
  void refresh();
}

function closeDetails(): void {
  const row = document.getElementById(`node:${choices.get('node')}`);
  if (byId('drawer').contains(document.activeElement)) row?.focus({ preventScroll: true });
  choose({ node: '' });
}

/** Moves the focus through the rows. Open details follow it. */
function move(by: number): void {
  const buttons = [...byId('nodes').querySelectorAll<HTMLElement>('button[data-node]')];
  const at = buttons.findIndex((button) => button === document.activeElement);
  const next = buttons[at < 0 ? 0 : at + by];
  next?.focus();
  if (next && choices.has('node')) choose({ node: next.dataset.node ?? '' });
}

document.addEventListener('click', ({ target }) => {
  const control = (target as Element).closest<HTMLElement>(
    '[data-node], [data-filter], [data-page], [data-span]',
  );
  if (!control) return;
  const { node, filter: words, page, span } = control.dataset;
  if (span !== undefined) choose({ span });
  if (page !== undefined) choose({ page });
  if (words !== undefined) {
    choose({ filter: words === filter.value ? '' : words, page: '' });
    filter.scrollIntoView({ block: 'nearest' });
  }
  // Dragging over a name selects it for copying, and opens nothing.
  if (node !== undefined && (target instanceof HTMLButtonElement || getSelection()?.isCollapsed !== false)) {
    // Asking again for the node that is open takes the keyboard to its details.
    (node === choices.get('node') ? byId('close') : control.querySelector('button'))?.focus({
      preventScroll: true,
    });
    choose({ node });
  }
});

document.addEventListener('keydown', (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (ctrlKey || metaKey || altKey || target === order) return;
  const [isTyping, isInTable] = [target === filter, byId('nodes').contains(target as Node)];
  if (key === 'Escape' && choices.has('node')) closeDetails();
  else if (key === 'ArrowDown' && (isTyping || isInTable)) move(1);
  else if (key === 'ArrowUp' && isInTable) move(-1);
  else if (isTyping) return;
  else if (key === '/') filter.focus();
  else if (key === 'j' || key === 'k') move(key === 'j' ? 1 : -1);
  else return;
  event.preventDefault();
});

filter.addEventListener('input', () => choose({ filter: filter.value, page: '' }));
order.addEventListener('change', () => choose({ order: order.value, page: '' }));
byId('close').addEventListener('click', closeDetails);
document.addEventListener('visibilitychange', () => void refresh());
choose({});
