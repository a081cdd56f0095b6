// Boards as forms. A run names the version that is shown, so an edit made meanwhile is never run unseen.

function inputFor(field) {
  const value = field.default ?? '', required = !!field.required;
  switch (field.kind) {
    case 'secret': return h('input', { disabled: true, value: `keel fills in the secret ${field.secret}` });
    case 'boolean': return h('input', { type: 'checkbox', checked: value.trim().toLowerCase() === 'true' });
    case 'choice': return h('select', { required: true }, !value && h('option'), field.options.map(option => h('option', { value: option, selected: option === value }, option)));
    case 'number': return h('input', { type: 'number', step: 'any', value, required });
    case 'multiline': case 'json': return Object.assign(h('textarea', { rows: 3, required, spellcheck: 'false' }), { value });
    default: return h('input', { value, required });
  }
}

function stepResult(step) {
  const failed = step.error || step.exit || step.status >= 400;
  return h('div.result',
    h('p.line', badge(step.status ? `HTTP ${step.status}` : step.exit === undefined ? 'failed' : `exit ${step.exit}`, failed ? 'bad' : 'good'),
      h('code.grow', step.did), h('span.about', duration(step.ms))),
    step.error && h('p.error', step.error),
    step.output && h('pre', { tabindex: 0 }, step.output),
    Object.entries(step.captured ?? {}).map(([name, value]) => h('p.about', `${name} = `, h('code', value))));
}

function boardForm({ name, version, by, blocked, spec }) {
  const fields = (spec.fields ?? []).map(field => [field, inputFor(field)]), typed = fields.filter(([field]) => field.kind !== 'secret');
  const results = h('div', { 'aria-live': 'polite' });
  const run = action => act(form, async () => {
    // Only the fields that this action names have to be right.
    const named = typed.filter(([field]) => JSON.stringify(action.steps).replaceAll(' ', '').includes(`{{${field.key}}}`));
    if (!named.every(([, input]) => input.reportValidity())) return;
    const values = Object.fromEntries(named.map(([field, input]) => [field.key, field.kind === 'boolean' ? input.checked : input.value]));
    fill(results);
    const out = await callSlow('run_board', { board: name, version, action: action.label, values });
    fill(results, h('h3', `${action.label} ${out.ok ? 'succeeded' : 'failed'}`), out.notice && h('p.about', out.notice), out.steps?.map(stepResult));
  });
  const form = h('section.board', { 'aria-label': `Board ${name}` },
    h('p.about', [`Version ${version}, saved by ${by}`, spec.project && `runs in ${spec.project}`].filter(Boolean).join(' · ')),
    spec.note && h('p.prose', spec.note),
    blocked?.map(reason => h('p.error', reason)),
    fields.map(([field, input]) => h('label', h('span', field.label ?? field.key, field.required && h('span.about', ' required')), input, field.hint && h('span.about', field.hint))),
    h('div.answers', spec.actions.map(action => h('button.primary', { disabled: link.readOnly, onclick: () => run(action) }, action.label))),
    h('details', h('summary.about', 'What the buttons do'), h('pre', { tabindex: 0 }, JSON.stringify(spec.actions, null, 2))),
    alertLine(), results);
  return form;
}

function boardsPage() {
  const picker = h('select', { 'aria-label': 'Board', hidden: true, onchange: () => go({ board: picker.value }) }), body = h('div.scroll.padded');
  let seen = null;
  // A form is read when it is chosen, and then left alone: no button may change its meaning under the pointer.
  async function update() {
    const { items } = await read('keel://boards'), name = (items.find(b => b.name === route.board) ?? items.find(b => b.name === seen) ?? items[0])?.name;
    options(picker, items.map(b => [b.name, b.name]));
    Object.assign(picker, { value: name, hidden: !name });
    if (name !== seen) fill(body, name ? boardForm({ name, ...await read(`keel://boards/${name}`) }) : empty('There is no board yet. Ask an agent for one, or save one with run_board.'));
    seen = name;
  }
  const reload = h('button', { onclick: () => { route.board = seen; seen = null; refresh(); } }, 'Reload');
  return { el: h('div.column', h('header.line', h('h1.grow', 'Boards'), picker, reload), body), update };
}
