// Elements and formats. Nothing here parses markup, so no text can become any.

// visible spells out the characters that would reorder or hide the text around them.
const visible = text => String(text).replace(/[\0-\x08\x0b\x0c\x0e-\x1f\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu,
  c => `‹U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}›`);

// h makes an element from 'tag.class.class', its attributes if any, and its children.
function h(name, ...children) {
  const [tag, ...classes] = name.split('.');
  const el = tag === 'svg' || tag === 'path' ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  el.classList.add(...classes);
  for (const [key, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (key.startsWith('on')) el.addEventListener(key.slice(2), value);
    else if (key === 'style') Object.assign(el.style, value);
    else if (value !== undefined && value !== false) el.setAttribute(key, value);
  }
  return fill(el, children);
}

function fill(el, ...children) {
  el.replaceChildren(...children.flat(Infinity).filter(Boolean).map(child => child instanceof Node ? child : visible(child)));
  return el;
}

// sync makes parent's children show the items. It leaves alone those that have not changed, with their focus, selection and typed text.
function sync(parent, items, keyOf, render) {
  const old = new Map([...parent.children].map(el => [el.key, el])), focused = document.activeElement;
  let heir;
  const wanted = items.map(item => {
    const key = keyOf(item), stamp = JSON.stringify(item), was = old.get(key);
    if (was?.stamp === stamp) return was;
    const el = Object.assign(render(item), { key, stamp });
    if (was?.contains(focused)) heir = el.matches('button') ? el : el.querySelector('button, summary');
    return el;
  });
  const kept = new Set(wanted);
  for (const el of old.values()) if (!kept.has(el)) el.remove();
  let next = parent.firstChild;
  for (const el of wanted) {
    if (el === next) next = next.nextSibling;
    else parent.insertBefore(el, next);
  }
  heir?.focus({ preventScroll: true });
}

const show = (parent, value, render) => sync(parent, value ? [value] : [], () => 0, render);

// gradually renders a long list a batch at a time.
function gradually(parent, items, render, batch) {
  const more = h('button.more', { onclick: next });
  let shown = 0;
  function next() {
    more.before(...items.slice(shown, shown += batch).map(render));
    fill(more, `Show more (${number(items.length - shown)} left)`).hidden = shown >= items.length;
  }
  parent.append(more);
  next();
  return parent;
}

// arrows lets the arrow keys, Home and End move among a container's buttons.
function arrows(container, activate) {
  container.addEventListener('keydown', event => {
    const all = [...container.querySelectorAll('button')], i = all.indexOf(event.target);
    const to = { ArrowLeft: i - 1, ArrowUp: i - 1, ArrowRight: i + 1, ArrowDown: i + 1, Home: 0, End: all.length - 1 }[event.key];
    if (i < 0 || !all[to] || event.altKey || event.metaKey) return;
    event.preventDefault();
    all[to].focus();
    if (activate) all[to].click();
  });
  return container;
}

// act runs what a form's button stands for, once at a time, and shows why it failed.
async function act(form, work) {
  if (form.ariaBusy) return;
  const alert = fill(form.querySelector('[role=alert]'));
  form.ariaBusy = 'true';
  try {
    await work();
  } catch (error) {
    fill(alert, error.message);
  }
  form.ariaBusy = null;
}

const tones = {
  good: ['done', 'passed', 'completed', 'closed', 'delivered'],
  busy: ['running', 'claimed', 'started'],
  warn: ['waiting', 'paused', 'unproven', 'decision', 'no-tests', 'runner-unavailable', 'environment-error'],
  bad: ['failed', 'finding', 'lost', 'timed-out'],
};
const toneOf = word => Object.keys(tones).find(tone => tones[tone].includes(word)) ?? 'plain';
const badge = (word, tone = toneOf(word)) => h('span.badge', { 'data-tone': tone }, word.replaceAll('_', ' '));
const empty = text => h('p.empty', text);
const alertLine = () => h('p.error', { role: 'alert' });
const options = (select, pairs) => sync(select, pairs, ([value]) => value, ([value, label]) => h('option', { value }, label));

const number = n => n.toLocaleString('en');
const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? '' : 's'}`;
const dollars = usd => usd == null ? 'unknown' : '$' + usd.toFixed(usd > 0 && usd < 0.0995 ? 3 : 2);
const clock = at => new Date(at).toTimeString().slice(0, 8);

function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120e3) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7200e3 ? `${(ms / 60e3).toFixed(1)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}

function ago(at) {
  const minutes = Math.floor((Date.now() - new Date(at)) / 60e3);
  if (minutes < 60) return minutes < 1 ? 'now' : `${minutes} min`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} d`;
}
