// The session's change, file by file. A file's lines are made when it is opened.

// Past diffBytes the rest is left to git, and past openLines files start closed.
const diffBytes = 8 << 20, openLines = 1500;

function filesOf(patch) {
  const files = [];
  let file, before, after;
  for (const text of patch.split('\n')) {
    const hunk = text.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (text.startsWith('diff --git ')) {
      files.push(file = { name: text.replace(/^diff --git .* "?b\/|"$/g, ''), notes: [], lines: [], added: 0, removed: 0 });
    } else if (!file || !text) {
      continue;
    } else if (hunk) {
      [before, after] = [+hunk[1], +hunk[2]];
      file.lines.push({ kind: 'hunk', text });
    } else if (!file.lines.length) {
      if (/^(new|deleted|old|rename from|Binary|GIT binary)/.test(text)) file.notes.push(text.replace(/ mode 100644$/, '').replace(/^(Binary|GIT binary).*/, 'binary'));
      if (text.startsWith('+++ b/')) file.name = text.slice(6).trimEnd();
    } else if (text[0] === '+') {
      file.added++;
      file.lines.push({ kind: 'added', after: after++, text });
    } else if (text[0] === '-') {
      file.removed++;
      file.lines.push({ kind: 'removed', before: before++, text });
    } else {
      file.lines.push(text[0] === ' ' ? { kind: 'same', before: before++, after: after++, text } : { kind: 'hunk', text });
    }
  }
  return files;
}

const changes = (added, removed) => h('span.changes', h('ins', `+${number(added)}`), ' ', h('del', `−${number(removed)}`));

function fileCard(file, open) {
  const row = line => h('div.code', { 'data-kind': line.kind }, h('span.n', line.before), h('span.n', line.after), h('span', line.text));
  const el = h('details.file', { open, ontoggle: () => el.open && el.children.length === 1 && el.append(gradually(h('div'), file.lines, row, openLines)) },
    h('summary', h('code', file.name), h('span.about', file.notes.join(', ')), h('span.grow'), changes(file.added, file.removed)));
  return el;
}

function diffView(session) {
  const el = h('div.scroll.padded');
  let seen = null;
  async function update({ report }) {
    if (seen === report.commit) return;
    let patch = '', cursor;
    do {
      const page = await readPage(`keel://sessions/${session}/diff`, cursor);
      [patch, cursor] = [patch + (page.text ?? ''), page.cursor];
    } while (cursor && patch.length < diffBytes);
    const files = filesOf(patch), sum = key => files.reduce((total, file) => total + file[key], 0);
    let room = openLines;
    fill(el, !files.length ? empty('The session’s branch has no change. A node’s work shows here once it is merged.') : [
      h('p.about', count(files.length, 'file'), ' ', changes(sum('added'), sum('removed')), ` at ${report.commit.slice(0, 12)}`),
      cursor && h('p.error', `The diff is cut short here. git has all of it, on ${report.branch}.`),
      gradually(h('div'), files, file => fileCard(file, (room -= file.lines.length) >= 0), 300),
    ]);
    seen = report.commit;
  }
  return { el, update };
}
