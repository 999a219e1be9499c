/** What the live page adds to the style sheet of a plan's page. */
export const LIVE_STYLE = `
:root { --used: #3f7fe0; --balloon: #1c9a80; --booting: #e5ab4a; --good: #17795f; --warn: #956000; --free: #e6eaf0; }
@media (prefers-color-scheme: dark) {
  :root { --used: #5c98f0; --balloon: #3cc7a8; --booting: #f0b44c; --good: #55cfae; --warn: #f0b44c; --free: #2b3442; }
}
body { font-size: 14px; }
main { max-width: 1480px; padding-top: 20px; }
h1 { font-size: 24px; }
h1 small span { margin-left: 8px; color: var(--soft); font-weight: 500; letter-spacing: 0; text-transform: none; }
h2 { margin: 0; font-size: 15px; }
h3 { font-size: 14px; font-weight: 600; }
small, .soft { color: var(--soft); font-size: 12.5px; }
summary { width: fit-content; padding: 6px 0; font-size: 13px; }
[hidden] { display: none !important; }
.patterns { position: absolute; width: 0; height: 0; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 1px; border-radius: 4px; }
button, input, select { padding: 4px 10px; border: 1px solid var(--line); border-radius: 7px; background: var(--card);
  color: inherit; font: inherit; font-size: 13px; }
button { cursor: pointer; }
button[aria-disabled=true] { opacity: .45; cursor: default; }
.link { padding: 0; border: 0; background: none; font-size: inherit; font-weight: 600; text-align: left; user-select: text; }
.link:hover { text-decoration: underline; }
.note .link { color: var(--accent); }
kbd { padding: 0 5px; border: 1px solid var(--line); border-radius: 4px; background: var(--card); font: inherit; }

.top, .line, .panel > header { display: flex; justify-content: space-between; align-items: baseline; gap: 4px 12px; }
.top { margin-bottom: 14px; }
.top > .badge, .line > :last-child:not(:first-child) { flex: none; }
.panel > header { flex-wrap: wrap; align-items: center; margin-bottom: 8px; }
.panel > header h2 { margin-right: auto; }
.panel > header:last-child { margin-bottom: 0; }
.columns { display: grid; grid-template-columns: 1fr 350px; gap: 12px; align-items: start; }
.column { display: grid; gap: 12px; }
.empty { padding: 36px 0; color: var(--soft); text-align: center; }

.badge { color: var(--tone); font-size: 12.5px; font-weight: 600; white-space: nowrap; }
.badge::before { content: var(--sign) / ''; margin-right: 5px; }
.good { --tone: var(--good); --sign: '●'; }
.busy { --tone: var(--accent); --sign: '◐'; }
.warn { --tone: var(--warn); --sign: '◆'; }
.bad { --tone: var(--bad); --sign: '▲'; }
.quiet { --tone: var(--soft); --sign: '○'; }

.meter { height: 10px; border-radius: 3px; background: var(--free); }
.used { fill: var(--used); }
.balloon { fill: url(#balloon); }
.booting { fill: url(#booting); }
.missing { fill: url(#missing); }
#balloon { fill: var(--balloon); }
#booting { fill: var(--booting); }
#missing { fill: var(--bad); }
pattern rect:first-child { opacity: .55; }
#filter::placeholder { color: var(--soft); }
.keys { margin-top: 6px; font-size: 12.5px; }
.keys .meter { display: inline-block; width: 16px; margin-right: 6px; vertical-align: -1px; }

#notice { position: sticky; top: 0; z-index: 2; }
#notice p { padding: 10px 24px; background: var(--text); color: var(--page); font-weight: 600; text-align: center; }
.lost :is(#headline, #trouble, .columns, #details) { filter: grayscale(1); opacity: .6; }

#trouble:has(*) { margin-bottom: 12px; }
#trouble .items { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)); gap: 8px 12px; }
#trouble .note { margin: 0; border-left-color: var(--tone); }
#trouble .note p { font-size: 13px; max-height: 8em; overflow-y: auto; }
#trouble small { font-weight: 400; }
#trouble .badge { margin-right: 6px; font-size: inherit; }
.side header + .items > :first-child { padding-top: 0; border-top: 0; }
.item { padding: 8px 0; border-top: 1px solid var(--line); }
.items:last-child > .item:last-child { padding-bottom: 0; }
.roll .meter { height: 4px; }
.item .meter { margin: 4px 0 3px; }

#chart { height: 130px; margin-top: 6px; overflow: hidden; }
#spans { display: flex; gap: 2px; }
#spans button { border-color: transparent; color: var(--soft); }
#spans [aria-pressed=true] { background: var(--free); color: var(--text); font-weight: 600; }
#filter { flex: 0 1 320px; }
#pages { display: flex; flex-wrap: wrap; align-items: center; gap: 6px; margin-bottom: 8px; color: var(--soft); font-size: 12.5px; }
#pages .keys { margin: 0 auto 0 0; }
#pages button { color: var(--text); }
#node-table { table-layout: fixed; }
#node-table th { font-size: 12.5px; }
#node-table th:nth-child(2) { width: 100px; }
#node-table th:is(:nth-child(3), :nth-child(4)) { width: 14%; }
#node-table th:nth-child(5) { width: 27%; }
#node-table th:last-child { width: 84px; }
#node-table :is(td, th):first-child { padding-left: 8px; }
#node-table :is(td, th):last-child { padding-right: 8px; text-align: right; }
#node-table td:last-child { white-space: nowrap; }
#node-table small { display: block; }
#node-table small .meter { display: inline-block; width: 32px; margin: 0 6px -1px 0; }
#node-table .meter { margin: 5px 0; }
#node-table tbody tr { cursor: pointer; }
#node-table tbody tr:hover { background: color-mix(in srgb, var(--accent) 5%, transparent); }
#node-table tbody tr[aria-current=true] { background: color-mix(in srgb, var(--accent) 11%, transparent); box-shadow: inset 3px 0 var(--accent); }
#node-table .link { scroll-margin: 60px; }

#drawer { position: fixed; inset: 0 0 0 auto; z-index: 1; width: min(384px, 100%); padding: 20px; overflow-y: auto;
  overscroll-behavior: contain; border-left: 1px solid var(--line); background: var(--card); box-shadow: 0 0 32px #0002; }
.lost #drawer { padding-top: 84px; }
#close { float: right; margin-left: 12px; position: relative; z-index: 1; }
#details h2 { font-size: 18px; }
#details h3 { margin: 18px 0 6px; }
#details .note { margin-top: 10px; font-size: 13px; }
#details dl { display: grid; grid-template-columns: 80px 1fr; gap: 2px 10px; margin-top: 12px; }
#details dt { color: var(--soft); }
#details table { font-size: 13px; }
#details :is(td + td, th + th) { padding-inline: 10px 0; text-align: right; white-space: nowrap; }
.usage { display: grid; grid-template-columns: 1fr auto; gap: 2px 10px; margin-bottom: 8px; }
.usage .meter { grid-area: 2 / 1 / 3 / 3; }

@media (max-width: 1100px) {
  .columns { grid-template-columns: 1fr; }
  .column { display: contents; }
  #node-panel { order: 1; }
}
@media (max-width: 720px) {
  main { padding-inline: 12px; }
  h1 { font-size: 20px; }
  .top { flex-direction: column; }
  #filter { flex: 1 1 100%; order: 1; }
  #node-table, #node-table tbody { display: block; }
  #node-table thead, footer, #node-table td:empty, #reading:empty { display: none; }
  #node-table tr { display: grid; grid-template-columns: 1fr 1fr; gap: 0 14px; padding: 8px; border-top: 1px solid var(--line); }
  #node-table td:nth-child(n) { padding: 0; border: 0; }
  #node-table td:nth-child(2) { text-align: right; }
  #node-table td:nth-child(5) { margin-right: -70px; }
  #node-table td:last-child { grid-column: 2; }
  #node-table td:nth-child(3) small::before { content: 'CPU '; }
  #node-table td:nth-child(4) small::before { content: 'Memory '; }
}
`;
