// Cost and latency, turn by turn.

// placeTurns sets each turn's offset on a time axis whose idle stretches are cut short, and returns the axis's length.
function placeTurns(turns) {
  const longestGap = Math.max(1, ...turns.map(t => t.duration_ms)) / 5;
  let end, skipped;
  for (const t of turns.toSorted((a, b) => new Date(a.started) - new Date(b.started))) {
    const start = +new Date(t.started);
    skipped = end === undefined ? start : skipped + Math.max(0, start - end - longestGap);
    t.offset = start - skipped;
    end = Math.max(end ?? 0, start + t.duration_ms);
  }
  return end - skipped || 1;
}

function timelineView(session) {
  const el = h('div.scroll.padded', { tabindex: 0, role: 'region', 'aria-label': 'Turns' });
  const percent = (part, whole) => `${Math.min(100, 100 * part / (whole || 1))}%`;
  const figure = (label, value) => h('div.figure', h('span.about', label), h('strong', value));
  const head = (...names) => h('thead', h('tr', names.map(name => h('th', { scope: 'col' }, name))));
  const tokens = t => number(t.input_tokens + t.output_tokens + t.cache_read_tokens + t.cache_write_tokens);

  function render(cost) {
    const turns = cost.items, axis = placeTurns(turns), dearest = Math.max(...turns.map(t => t.cost_usd));
    const middle = sorted => (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
    const median = key => duration(middle(turns.map(t => t[key]).sort((a, b) => a - b)));
    const row = t => h('tr',
      h('th', { scope: 'row' }, h('span.about', `${t.turn} `), t.node, h('span.about', ` ${t.duty} · @${t.agent} `), t.ending !== 'completed' && badge(t.ending, 'bad')),
      h('td.track', { title: `Started ${clock(t.started)}${t.model ? ', on ' + t.model : ''}` },
        h('span.bar', { 'data-duty': t.duty, style: { marginLeft: percent(t.offset, axis), width: percent(t.duration_ms, axis) } },
          h('span.wait', { style: { width: percent(t.first_output_ms, t.duration_ms) } }))),
      h('td', duration(t.first_output_ms)), h('td', duration(t.duration_ms)), h('td', tokens(t)),
      h('td', dollars(t.cost_usd), h('span.meter', h('span', { style: { width: percent(t.cost_usd, dearest) } }))));
    return !turns.length ? empty('No turn has ended yet.') : h('div',
      h('div.figures', figure(cost.cost_estimated ? 'Cost, estimated' : 'Cost', dollars(cost.cost_usd)), figure('Turns ended', number(turns.length)),
        figure('Median turn', median('duration_ms')), figure('Median first output', median('first_output_ms'))),
      h('table.turns', head('Turn', 'When', 'First output', 'Took', 'Tokens', 'Cost'), h('tbody', turns.map(row))),
      h('p.about', 'The pale start of a bar is the wait for the first output. Grey bars are judges’ turns. Long idle stretches are cut short.'),
      h('table', head('Agent', 'Turns', 'Took', 'Tokens', 'Cost'), h('tbody', cost.agents.map(a =>
        h('tr', h('th', { scope: 'row' }, '@' + a.agent), [number(a.turns), duration(a.duration_ms), tokens(a), dollars(a.cost_usd)].map(text => h('td', text)))))));
  }

  let seen;
  async function update({ seq }) {
    if (seen !== seq) show(el, await read(`keel://sessions/${session}/cost`), render);
    seen = seq;
  }
  return { el, update };
}
