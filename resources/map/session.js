// One session: where it stands, its decisions, and four views.

const views = { graph: graphView, thread: threadView, diff: diffView, timeline: timelineView };

function sessionHead(r) {
  const spent = r.cost_usd ?? r.cost_at_least_usd ?? 0;
  const cost = r.cost_usd == null ? `Cost unknown${spent ? ', at least ' + dollars(spent) : ''}` : `${dollars(spent)}${r.cost_estimated ? ' (estimate)' : ''} of ${dollars(r.budget_usd)}`;
  return h('div',
    h('div.line', h('h1', r.goal), badge(r.state), h('span.grow'),
      h('span.spend', cost, r.cost_usd != null && h('span.meter', h('span', { style: { width: `${Math.min(100, 100 * spent / r.budget_usd)}%` } })))),
    h('p.about', [r.project, r.branch ?? r.session, count(r.turns, 'turn'), r.tokens && count(r.tokens, 'token'), r.progress].filter(Boolean).join(' · ')),
    r.reason && h('p.prose', r.reason));
}

function noticeList(notices) {
  const lines = notices.map(notice => h('p.notice', notice));
  return lines.length > 2 ? h('details', h('summary.notice', count(lines.length, 'notice')), lines) : h('div', lines);
}

function sessionPage(session) {
  const head = h('div'), notices = h('div'), decisions = h('div.decisions'), body = h('div.view', { role: 'tabpanel', id: 'view' });
  const tabs = arrows(h('div.tabs', { role: 'tablist' }, Object.keys(views).map((name, i) =>
    h('button', { role: 'tab', id: name, 'aria-controls': 'view', 'aria-keyshortcuts': i + 1, onclick: () => go({ view: name }) }, name))), true);
  let view, now = {};

  function navigate() {
    const name = Object.hasOwn(views, route.view) ? route.view : 'graph';
    if (view?.name === name) return;
    view = { name, ...views[name](session) };
    if (body.contains(document.activeElement)) tabs.children[name].focus();
    fill(body, view.el).setAttribute('aria-labelledby', name);
    for (const tab of tabs.children) Object.assign(tab, { ariaSelected: tab.id === name, tabIndex: tab.id === name ? 0 : -1 });
  }

  // The log's length says whether anything has changed. Only a report can change without it, when its branch is moved.
  async function update(thorough) {
    const { total: seq } = await readThread(session, { before: '1' }, 500);
    if (seq !== now.seq || thorough) {
      const report = await read(`keel://sessions/${session}`), { doing, summary, busy, next, ...steady } = report;
      const waiting = report.more_decisions ? (await read('keel://decisions')).items.filter(d => d.session === report.session) : [report].filter(r => r.decision);
      show(head, steady, sessionHead);
      show(notices, report.notices, noticeList);
      showDecisions(decisions, waiting);
      if (now.report && now.report.state !== report.state) {
        announce(`The session is ${report.state}.`);
        refresh(true);
      }
      document.title = `${report.state}: ${report.goal} · keel`;
      now = { seq, report };
    }
    await view.update(now);
    return now.report.busy || now.report.state === 'running';
  }
  return { el: h('div.column', h('header', head, notices), decisions, tabs, body), navigate, update };
}
