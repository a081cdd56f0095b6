// The sessions, and the way to the other pages.

function sidebar() {
  let pages = 1;
  const state = h('select', { 'aria-label': 'Sessions in state', onchange: () => { pages = 1; refresh(true); } });
  const list = arrows(h('div.sessions')), waiting = h('span');
  const more = h('button.more', { hidden: true, onclick: () => { pages++; refresh(true); } }, 'Older sessions');
  const places = ['decisions', 'boards'].map(page => h('button.place', { 'data-page': page, onclick: () => go({ page }) }, h('span.grow', page), page === 'decisions' && waiting));
  options(state, ['', 'running', 'waiting', 'done', 'unproven', 'failed', 'cancelled'].map(name => [name, name || 'all states']));

  const entry = s => h('button.entry', { 'data-session': s.session, 'data-tone': toneOf(s.state), onclick: () => openSession(s.session) },
    h('span.name', s.goal), h('span.about', h('span.state', s.state), ` · ${s.project ?? s.session} · ${s.updated}`));

  // The list is one stop for the Tab key.
  function mark() {
    const entries = [...list.children], current = !route.page && entries.find(el => el.key === route.session);
    for (const el of entries) Object.assign(el, { ariaCurrent: el === current, tabIndex: el === (current || entries[0]) ? 0 : -1 });
    for (const el of places) el.ariaCurrent = el.dataset.page === route.page;
  }

  // update returns the session that most needs looking at.
  async function update() {
    const filter = { state: state.value || undefined }, first = await call('status', filter);
    let { sessions, cursor } = first;
    for (let i = 1; i < pages && cursor; i++) {
      const next = await call('status', { ...filter, cursor });
      [sessions, cursor] = [sessions.concat(next.sessions), next.cursor];
    }
    sync(list, sessions.map(s => ({ ...s, updated: ago(s.updated) })), s => s.session, entry);
    const asked = first.decisions?.length, held = first.counts?.find(c => c.state === 'waiting')?.sessions ?? 0;
    fill(waiting, asked && badge(asked >= 10 || held > asked ? `${Math.max(asked, held)}+` : `${asked}`, 'warn'));
    more.hidden = !cursor;
    mark();
    return (sessions.find(s => s.state === 'waiting') ?? sessions.find(s => s.state === 'running') ?? sessions[0])?.session;
  }
  return { el: h('nav', { id: 'nav', 'aria-label': 'Sessions and pages' }, places, h('div.line.heading', h('h3.grow', 'Sessions'), state), h('div.scroll', list, more)), mark, update };
}
