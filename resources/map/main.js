// The frame: where the reader is, and the one loop that keeps it current.

// A client passes no subscriptions on to an app, so the page asks: often while work runs, and never while out of sight.
const busyEvery = 1000, calmEvery = 3000, listEvery = 2500;

const root = document.documentElement, nav = sidebar();
const main = h('main', { tabindex: -1 }), trouble = h('p.trouble', { role: 'alert' }), spoken = h('p.unseen', { 'aria-live': 'polite' });
const menu = h('button.menu', { 'aria-controls': 'nav', 'aria-expanded': 'false', onclick: () => openMenu(menu.ariaExpanded !== 'true') }, 'Sessions');
const expand = h('button', { hidden: true, onclick: toggleFullScreen }, 'Expand');
const theme = h('button', { onclick: () => setTheme(root.dataset.theme === 'dark' ? 'light' : 'dark') });
let route = {}, page, host = {};
const loop = { timer: 0, running: null, again: false, listed: 0, inSight: true, ended: false };

const announce = text => fill(spoken, text);
const openMenu = open => { menu.ariaExpanded = open; document.body.classList.toggle('open', open); };
const openSession = session => go({ page: '', session, node: '', only: '' });
const routeInAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function setTheme(name) {
  root.dataset.theme = name;
  fill(theme, name === 'dark' ? 'Light' : 'Dark');
}

function go(change, how = 'push') {
  route = Object.fromEntries(Object.entries({ ...route, ...change }).filter(([, value]) => value));
  if (!hosted) history[how + 'State'](null, '', '#' + new URLSearchParams(route));
  const key = route.page ?? route.session;
  if (page?.key !== key || !page) {
    const make = route.page === 'boards' ? boardsPage : route.page ? decisionsPage : route.session ? sessionPage : startPage;
    page = { key, ...make(encodeURIComponent(route.session)) };
    fill(main, page.el);
    document.title = 'keel';
  }
  page.navigate?.();
  nav.mark();
  openMenu(false);
  refresh();
}

const startPage = () => ({ el: empty('No session is chosen. Start one with keel run, or ask your client to use keel.'), update() {} });

// refresh brings the page up to date. Passes never overlap, so no late answer overwrites a newer one.
function refresh(thorough) {
  if (thorough) loop.listed = 0;
  loop.again = true;
  if (!link.request || loop.ended) return;
  return loop.running ??= (async () => {
    clearTimeout(loop.timer);
    let busy;
    while (loop.again) {
      loop.again = false;
      busy = await pass().then(result => (fill(trouble), result), error => void (trouble.textContent !== error.message && fill(trouble, error.message)));
    }
    loop.running = null;
    loop.timer = setTimeout(wake, busy ? busyEvery : calmEvery);
  })();
}

const wake = () => !document.hidden && loop.inSight && refresh();

async function pass() {
  const thorough = Date.now() - loop.listed > listEvery;
  if (thorough) loop.listed = Date.now();
  await null; // So that refresh has noted this pass before go can ask for another.
  const results = await Promise.allSettled([page.update(thorough), thorough && nav.update()]);
  const [{ value: busy }, { value: first }] = results;
  if (first && !route.session && !route.page) go({ session: first }, 'replace');
  const failed = results.find(result => result.reason);
  if (failed) throw failed.reason;
  return busy;
}

async function toggleFullScreen() {
  const { mode } = await link.request('ui/request-display-mode', { mode: host.displayMode === 'fullscreen' ? 'inline' : 'fullscreen' });
  hearHost('ui/notifications/host-context-changed', { displayMode: mode });
}

function hearHost(method, params) {
  const session = (params.structuredContent ?? params.arguments)?.session;
  if (method === 'ui/notifications/host-context-changed') {
    Object.assign(host, params);
    if (params.theme) setTheme(params.theme);
    fill(expand, host.displayMode === 'fullscreen' ? 'Shrink' : 'Expand').hidden = !host.availableDisplayModes?.includes('fullscreen');
  } else if (method === 'ui/resource-teardown') {
    loop.ended = true;
  } else if (typeof session === 'string' && (method === 'ui/notifications/tool-input' || method === 'ui/notifications/tool-result')) {
    openSession(session);
  }
}

// follow goes where the address says. A link's key leaves the address, and the history, at once.
async function follow() {
  const { key, ...wanted } = routeInAddress();
  route = {};
  go(wanted, 'replace');
  if (key || !link.request) await connectOverHTTP(key);
}

const start = connect => connect.then(() => refresh(true), error => fill(trouble, error.message));
const dark = matchMedia('(prefers-color-scheme: dark)');
(dark.onchange = () => setTheme(host.theme ?? (dark.matches ? 'dark' : 'light')))();
document.body.append(h('div.brand', h('strong', 'keel'), menu, h('span.grow'), expand, !hosted && theme), nav.el, h('div.column.stage', trouble, main), spoken);
document.addEventListener('visibilitychange', wake);
document.addEventListener('keydown', event => {
  const view = Object.keys(views)[event.key - 1];
  if (view && route.session && !event.ctrlKey && !event.metaKey && !event.altKey && !event.target.matches('input, textarea, select')) go({ page: '', view });
});
if (hosted) {
  new IntersectionObserver(entries => { loop.inSight = entries.at(-1).isIntersecting; wake(); }).observe(root);
  go({});
  start(connectToHost(hearHost));
} else {
  addEventListener('popstate', () => start(follow()));
  start(follow());
}
