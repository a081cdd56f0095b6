// Decisions that wait. Whether the caller may give an answer is for keel to say.

// planSheet shows every field that a plan has, known to this page or not, since all of it is what gets approved.
function planSheet({ objective, requirements, nodes, ...rest }) {
  const fields = object => h('dl', Object.entries(object).map(([name, value]) => [h('dt.about', name.replaceAll('_', ' ')), h('dd', spell(value))]));
  const spell = value => Array.isArray(value) ? value.map(spell) : value instanceof Object ? fields(value) : h('p.prose', value === true ? 'yes' : String(value));
  return gradually(h('div', fields({ objective, ...requirements && { requirements: requirements.map(r => r.text) }, ...rest })), nodes,
    ({ id, title, ...spec }) => h('section', h('p', h('strong', title), h('span.about', ' ' + id)), fields(spec)), 50);
}

function decisionCard(d, named) {
  const free = d.decision_kind === 'question' || d.decision_kind === 'manual_turn';
  const words = h('textarea', { rows: 1, 'aria-label': free ? 'Your answer' : 'A note for the agent', placeholder: free ? 'Your answer' : 'A note for the agent (optional)' });
  const answer = (text, note) => act(form, async () => {
    await call('answer_decision', { decision: d.decision, answer: text, note });
    announce(`Answered ${d.decision}.`);
    form.closest('main')?.focus();
    await refresh(true);
  });
  const plan = h('div.plan');
  const showPlan = () => read(`keel://sessions/${d.session}/plan`).then(page => show(plan, page.plan, planSheet), error => fill(plan, h('p.error', error.message)));
  const form = h('section.decision', { 'aria-label': `Decision ${d.decision}` },
    h('p.line', badge(d.decision_kind, 'warn'), h('span.about.grow', `${d.node} waits for an answer`),
      named && h('button.link', { onclick: () => openSession(d.session) }, `session ${d.session}`)),
    h('p.prose.question', { tabindex: 0 }, d.question),
    d.decision_kind === 'plan' && h('details', { ontoggle: showPlan }, h('summary.about', 'The whole plan'), plan),
    d.needs_person && h('p.about', `Only a person may answer ${d.options[0]}: in a map that was started on a terminal, or with `, h('code', `keel answer ${d.decision} ${d.options[0]}`), '.'),
    link.readOnly ? h('p.about', 'This map is read-only.') : h('div.answers', words,
      free && h('button.primary', { onclick: () => answer(words.value) }, 'Answer'),
      d.options?.map((option, i) => h(i || free ? 'button' : 'button.primary', { onclick: () => answer(option, words.value) }, option))),
    alertLine());
  return form;
}

function showDecisions(parent, all, named) {
  const shown = all.slice(0, 100).map(({ session, decision, decision_kind, question, options, node, needs_person }) => ({ session, decision, decision_kind, question, options, node, needs_person }));
  sync(parent, shown, d => d.decision, d => decisionCard(d, named));
}

function decisionsPage() {
  const cards = h('div'), note = h('div');
  async function update() {
    const { items } = await read('keel://decisions');
    showDecisions(cards, items, true);
    const left = items.length - cards.children.length;
    show(note, !items.length ? 'Nothing waits for an answer.' : left && `${number(left)} more follow once these are answered.`, empty);
  }
  return { el: h('div.column', h('header', h('h1', 'Decisions')), h('div.scroll.padded', cards, note)), update };
}
