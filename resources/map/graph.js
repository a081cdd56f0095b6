// The case graph: one row for each wave, and a node's attempts and consultations beside it.

// Past this size cards are small, and edges would be a tangle, so the chosen node's neighbours are marked instead.
const roomyNodes = 40;

// wavesOf gives each node a row below all that it needs, and a place near them.
function wavesOf(nodes) {
  const byID = new Map(nodes.map(n => [n.node, n])), depths = new Map(), places = new Map(), waves = [];
  const children = Map.groupBy(nodes, n => n.parent);
  for (const n of nodes) {
    n.above = (n.needs ?? []).filter(id => byID.has(id));
    if (!n.above.length && !n.parent && n !== nodes[0] && nodes[0].kind === 'triage') n.above = [nodes[0].node];
  }
  function depthOf(n) {
    if (!depths.has(n)) depths.set(n, 0).set(n, Math.max(-1, ...n.above.map(id => depthOf(byID.get(id)))) + 1);
    return depths.get(n);
  }
  for (const n of children.get(undefined) ?? []) (waves[depthOf(n)] ??= []).push(n);
  const pull = n => n.above.reduce((sum, id) => sum + (places.get(id) ?? 0), 0) / (n.above.length || 1);
  const family = n => [n, ...(children.get(n.node) ?? []).flatMap(family)];
  return waves.filter(Boolean).map(wave => {
    const row = wave.map(n => [pull(n), n]).sort((a, b) => a[0] - b[0]).flatMap(([, n]) => family(n));
    row.forEach((n, i) => places.set(n.node, (i + 0.5) / row.length));
    return row;
  });
}

function nodeCard(n, choose) {
  const results = Map.groupBy(n.evidence ?? [], line => line.split(' ')[0]);
  const thinking = !n.doing?.includes(n.thinking?.slice(0, 60)) && n.thinking;
  return h('button.node', { 'data-node': n.node, 'data-tone': toneOf(n.state), 'data-kind': n.kind, 'data-state': n.state, tabindex: -1, onclick: () => choose(n.node) },
    h('span.line', h('span.name', n.title ?? (n.parent ? n.kind : n.node)), badge(n.state)),
    h('span.about', [(n.title || n.parent) && n.node, n.agent && '@' + n.agent, n.cost_usd && dollars(n.cost_usd), n.subagents && count(n.subagents, 'subagent')].filter(Boolean).join(' · ')),
    n.doing && h('span.doing', n.doing),
    thinking && h('span.thinking', thinking),
    h('span.marks',
      [...results].map(([result, lines]) => badge(`${lines.length} ${result}`, toneOf(result))),
      n.verdicts?.filter(v => !v.lapsed).map(v => badge(`${v.duty} passed`, 'good')),
      n.findings && badge(count(n.findings.length, 'finding'), 'bad')));
}

function graphView(session) {
  const edges = h('svg.edges', { 'aria-hidden': 'true' }), rows = h('div.waves', { role: 'group', 'aria-label': 'Nodes', onkeydown: move });
  const canvas = h('div.canvas', edges, rows), tally = h('div.toolbar'), panel = nodePanel(session, choose);
  const cards = () => [...rows.querySelectorAll('.node')];
  const links = () => nodes.flatMap(n => (n.parent ? [n.parent] : n.above).map(from => ({ from, to: n.node, aside: !!n.parent, lit: chosen === from || chosen === n.node })));
  let nodes = [], seen, chosen;
  new ResizeObserver(drawEdges).observe(canvas);

  function choose(node) {
    go({ node }, 'replace');
    mark(node);
    rows.querySelector('[aria-pressed=true]')?.scrollIntoView({ block: 'nearest' });
  }

  function mark(node) {
    chosen = node;
    const near = new Set(links().filter(edge => edge.lit).flatMap(edge => [edge.from, edge.to]));
    for (const card of cards()) {
      card.classList.toggle('near', near.has(card.key));
      card.tabIndex = card.key === chosen ? 0 : -1;
      card.ariaPressed = card.key === chosen;
    }
    drawEdges();
  }

  // Left and right follow the order of the cards; up and down go to the nearest card that way.
  function move(event) {
    const from = event.target, all = cards(), i = all.indexOf(from), way = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const distance = card => Math.abs(card.offsetTop - from.offsetTop) * 1e4 + Math.abs(card.offsetLeft - from.offsetLeft);
    const to = way ? all.filter(card => (card.offsetTop - from.offsetTop) * way > 0).sort((a, b) => distance(a) - distance(b))[0]
      : all[{ ArrowLeft: i - 1, ArrowRight: i + 1, Home: 0, End: all.length - 1 }[event.key]];
    if (!to || event.altKey || event.metaKey) return;
    event.preventDefault();
    to.focus();
    choose(to.key);
  }

  function drawEdges() {
    if (nodes.length > roomyNodes) return void fill(edges);
    const boxes = new Map(cards().map(c => [c.key, { x: c.offsetLeft, y: c.offsetTop, w: c.offsetWidth, h: c.offsetHeight }]));
    fill(edges, links().sort((a, b) => a.lit - b.lit).map(({ from, to, aside, lit }) => {
      const a = boxes.get(from), b = boxes.get(to);
      if (!a || !b) return null;
      const x1 = a.x + a.w / 2, y1 = a.y + a.h, x2 = b.x + b.w / 2, bend = Math.max(y1, b.y - 40), middle = (bend + b.y) / 2;
      const d = a.y === b.y ? `M${a.x + a.w} ${a.y + 20}H${b.x}` : `M${x1} ${y1}V${bend}C${x1} ${middle} ${x2} ${middle} ${x2} ${b.y}`;
      return h('path', { d, 'data-aside': aside, 'data-lit': lit });
    }));
  }

  async function update({ seq }) {
    if (seen !== seq) {
      nodes = (await read(`keel://sessions/${session}/graph`)).items;
      const waves = wavesOf(nodes);
      canvas.classList.toggle('dense', nodes.length > roomyNodes);
      sync(rows, [...waves.keys()], i => i, () => h('div.wave'));
      waves.forEach((wave, i) => sync(rows.children[i], wave, n => n.node, n => nodeCard(n, choose)));
      sync(tally, [...Map.groupBy(nodes, n => n.state)].map(([state, all]) => [state, all.length]), ([state]) => state, ([state, n]) => badge(`${n} ${state}`, toneOf(state)));
      seen = seq;
      // Until the reader chooses, the panel goes where the work is.
      const active = nodes.filter(n => n.state === 'running' || n.state === 'paused');
      mark((nodes.find(n => n.node === route.node) ?? active.find(n => n.node === chosen) ?? active[0] ?? nodes.find(n => n.kind === 'verification') ?? nodes[0]).node);
    }
    await panel.update(chosen, seq, nodes);
  }
  return { el: h('div.graph', h('div.scroll', tally, canvas), panel.el), update };
}
