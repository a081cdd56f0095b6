// One node in full, beside the graph.

function evidenceCard(e) {
  // A suite that was narrowed names its files, which would push the failure out of sight.
  const { command } = e.check, long = command.length > 80;
  const output = [e.detail, ...(e.failures ?? []).map(f => `${f.test}\n${f.trace ?? ''}`), e.output, long && `The command: ${command}`].filter(Boolean).join('\n');
  const tests = e.tests && `${e.tests.passed} passed, ${e.tests.failed} failed, ${e.tests.skipped} skipped`;
  return h('details.evidence', { open: e.result !== 'passed' },
    h('summary', badge(e.result), h('code', long ? command.slice(0, 79) + '…' : command)),
    h('p.about', [tests, duration(e.duration / 1e6), `tree ${e.tree.slice(0, 12)}`, e.flaky && `flaky, discounted: ${e.flaky.join(', ')}`].filter(Boolean).join(' · ')),
    output && h('pre', { tabindex: 0 }, output));
}

function nodePanel(session, choose) {
  const el = h('aside.panel', { 'aria-label': 'The chosen node' });
  const prose = text => h('p.prose', text), list = render => items => h('ul', items.map(item => h('li', render(item))));
  const jump = id => h('button.link', { onclick: () => choose(id) }, id);
  const parts = {
    head: ({ node, title, state, kind, agent }) => [
      h('div.line', h('h2', title ?? node), badge(state)),
      h('p.about', [title && node, kind, agent && '@' + agent].filter(Boolean).join(' · '), ' · ',
        h('button.link', { onclick: () => go({ view: 'thread', only: node }) }, 'its thread')),
    ],
    Now: prose,
    Asked: prose,
    Findings: list(finding => h('p.prose.finding', finding)),
    'Latest steps': list(line => h(line.tool ? 'code.step' : 'p.prose.thinking', line.text)),
    Evidence: all => all.map(evidenceCard),
    Verdicts: list(v => [badge(v.lapsed ? 'lapsed' : 'passed'), ` ${v.duty} by @${v.by}`]),
    'Rubric scores': list(round => round.join(', ')),
    'Consultations and attempts': list(n => [jump(n.node), ` @${n.agent} `, badge(n.state)]),
    'In its own words': prose,
    Task: prose,
    Needs: ids => h('p', ids.map(id => [jump(id), ' '])),
    Files: list(file => h('code', file)),
  };
  let seen;

  async function update(id, seq, nodes) {
    if (seen === `${id} ${seq}`) return;
    const [n, steps] = await Promise.all([read(`keel://sessions/${session}/nodes/${id}`), readThread(session, { node: id, kind: 'activity' }, 3000)]);
    const content = {
      head: { node: n.node, title: n.title, state: n.state, kind: n.kind, agent: n.agent },
      Now: n.doing, Asked: n.question, Findings: n.findings, 'Latest steps': steps.items.slice(-6), Evidence: n.proof?.evidence,
      Verdicts: n.verdicts, 'Rubric scores': n.rubric_scores,
      'Consultations and attempts': nodes.filter(other => other.parent === id).map(({ node, agent, state }) => ({ node, agent, state })),
      'In its own words': n.output, Task: n.spec?.details, Needs: n.needs?.slice(0, 100), Files: n.files?.slice(0, 100),
    };
    sync(el, Object.entries(content).filter(([, value]) => value && value.length !== 0), ([name]) => name,
      ([name, value]) => h('section', name !== 'head' && h('h3', name), parts[name](value)));
    seen = `${id} ${seq}`;
  }
  return { el, update };
}
