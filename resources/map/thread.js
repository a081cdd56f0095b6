// The thread, one page at a time, so that its length costs nothing. The last page follows the session.

const threadBytes = 30_000;
const threadKinds = [
  ['', 'Everything'],
  ['message,answer,cancel,started,turn,evidence,lost,moved,delivered,note,merge,revision,retry,left_out,decision,finding,ended,plan,closed', 'Without agents’ steps'],
  ['activity', 'Agents’ steps'], ['message,decision,answer', 'Messages and decisions'], ['started,turn,lost', 'Turns'],
  ['evidence,merge', 'Evidence'], ['finding', 'Findings'],
];

function threadLine(line) {
  return h('li', { 'data-kind': line.kind },
    h('time', { datetime: line.at, title: `${new Date(line.at).toLocaleString()}, event ${line.seq}` }, clock(line.at)),
    h('span.who', line.by || line.agent && '@' + line.agent || 'keel', line.node && h('span.about', ' ' + line.node)),
    h('span', line.kind !== 'activity' && badge(line.kind)),
    h(line.tool ? 'code.step' : 'p.prose', line.text));
}

function threadView(session) {
  // place is {} for the newest page, {before} or {cursor} for another.
  let place = {}, page = { items: [] }, seen, moved = true;
  const turnTo = to => { place = to; moved = true; refresh(); };
  const filter = label => h('select', { 'aria-label': label, onchange: () => turnTo({}) });
  const kind = filter('Kind'), node = filter('Node'), agent = filter('Agent');
  const slider = h('input', { type: 'range', min: 0, 'aria-label': 'Position', onchange: () => turnTo(slider.value === slider.max ? {} : { cursor: slider.value }) });
  const earlier = h('button', { onclick: () => page.earlier && turnTo({ before: page.earlier }) }, 'Earlier');
  const later = h('button', { onclick: () => page.cursor && turnTo({ cursor: page.cursor }) }, 'Later');
  const latest = h('button', { onclick: () => turnTo({}) }, 'Latest');
  const lines = h('ol.thread'), note = h('div'), where = h('span.about');
  const scroll = h('div.scroll', { tabindex: 0, role: 'region', 'aria-label': 'Events' }, lines, note);
  options(kind, threadKinds);
  node.addEventListener('input', () => go({ only: node.value }, 'replace'));

  async function update({ seq }) {
    const following = !place.cursor && !place.before, atEnd = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 40;
    if (moved || seen !== seq && following && atEnd) {
      const jumped = moved;
      moved = false;
      try {
        await load(seq, jumped);
      } catch (error) {
        moved ||= jumped;
        throw error;
      }
    }
    latest.classList.toggle('primary', seen !== seq);
    fill(where, page.items.length && `${number(page.items[0].seq)}–${number(page.items.at(-1).seq)} of `, count(Math.max(seq, page.total ?? 0), 'event'));
  }

  async function load(seq, jumped) {
    const asked = place, filters = { kind: kind.value, node: route.only, agent: agent.value };
    const [found, graph, cost] = await Promise.all([
      readThread(session, { ...asked, ...filters }, threadBytes),
      ...['graph', 'cost'].map(name => (!node.length || seen !== seq) && read(`keel://sessions/${session}/${name}`)),
    ]);
    if (graph) {
      const agents = new Set([...graph.items, ...cost.agents].map(each => each.agent).filter(Boolean));
      options(node, [['', 'All nodes'], ...graph.items.map(n => [n.node, n.node])]);
      options(agent, [['', 'All agents'], ...[...agents].sort().map(name => [name, '@' + name])]);
      node.value = route.only ?? '';
    }
    [page, seen] = [found, seq];
    if (asked.cursor > 0) page.earlier = String(+asked.cursor + 1);
    if (asked.before) page.cursor = String(asked.before - 1);
    sync(lines, page.items, line => line.seq, threadLine);
    show(note, !page.items.length, () => empty('No event here fits the filters.'));
    earlier.ariaDisabled = !page.earlier;
    later.ariaDisabled = !page.cursor;
    Object.assign(slider, { max: page.total, value: asked.cursor ?? asked.before ?? page.total });
    scroll.scrollTop = asked.cursor && jumped ? 0 : scroll.scrollHeight;
  }
  return { el: h('div.column', h('div.toolbar', kind, node, agent, h('span.grow'), where, slider, earlier, later, latest), scroll), update };
}
