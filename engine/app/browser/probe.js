// Runs in every document before the page's own scripts. It answers keel's questions,
// and keeps an error from being silenced on its way to the console.
(() => {
  const later = setTimeout.bind(window), cancel = clearTimeout.bind(window), frame = requestAnimationFrame.bind(window)
  const complain = console.error.bind(console)

  let replacement = console.error
  Object.defineProperty(console, 'error', {
    configurable: true, // React redefines it for a moment.
    enumerable: true,
    get: () => replacement,
    set(handler) {
      replacement = (...values) => { complain(...values); return handler(...values) }
    },
  })
  for (const type of ['error', 'unhandledrejection']) {
    addEventListener(type, event => {
      if (event.target === window) later(() => event.defaultPrevented && complain(event.error ?? event.reason ?? event.message))
    }, true)
  }

  const due = new Set()
  window.setTimeout = (handler, delay, ...rest) => {
    const id = later(handler, delay, ...rest)
    if (!(delay > 1000)) {
      due.add(id)
      later(() => due.delete(id), delay)
    }
    return id
  }
  window.clearTimeout = id => { due.delete(id); cancel(id) }

  const plain = text => (text ?? '').replace(/\s+/g, ' ').trim().toLowerCase()
  const everything = (root = document) =>
    [...root.querySelectorAll('*')].flatMap(e => (e.shadowRoot ? [e, ...everything(e.shadowRoot)] : [e]))
  const visible = e => {
    const box = e.getBoundingClientRect()
    return box.width > 0 && box.height > 0 && e.checkVisibility({ visibilityProperty: true })
  }
  const fields = 'input, textarea, select, [contenteditable]'
  const controls = `a, button, summary, label, [role], [onclick], ${fields}`
  const names = e => [
    e.innerText, e.ariaLabel, e.placeholder, e.title, e.alt, e.name, e.matches('input[type=submit], input[type=button]') && e.value,
    ...[...(e.labels ?? [])].map(label => label.innerText),
  ].filter(name => typeof name === 'string').map(plain)

  // The best match is exact before partial, a control before other text, and the innermost.
  function find(target, kinds, loosely) {
    const wanted = plain(target), all = everything().filter(visible), preferred = all.filter(e => e.matches(kinds))
    const exact = e => names(e).includes(wanted), partial = e => names(e).some(name => name.includes(wanted))
    const selected = e => { try { return e.matches(target) } catch { return false } }
    const searches = loosely
      ? [[preferred, exact], [all, exact], [all, selected], [preferred, partial], [all, partial]]
      : [[preferred, exact], [preferred, selected], [preferred, partial]]
    for (const [among, fits] of searches) {
      const found = among.filter(fits)
      if (found.length) return found.find(e => !found.some(other => other !== e && e.contains(other)))
    }
  }

  function text() {
    const all = everything()
    const shadows = all.flatMap(e => [...(e.shadowRoot?.children ?? [])])
    const drawn = all.filter(e => e.matches('svg text'))
    return [document.body, ...shadows, ...drawn].filter(e => e?.checkVisibility()).map(e => e.innerText ?? e.textContent).join('\n')
  }

  Object.defineProperty(window, '__keel', { value: Object.freeze({
    text,
    reads: wanted => plain(text()).includes(plain(wanted)),
    timers: () => new Promise(resolve => frame(() => later(() => resolve(due.size + (document.readyState !== 'complete'))))),
    shows() {
      if (plain(text())) return true
      const all = everything().filter(e => !e.matches('html, body') && visible(e))
      const painted = all.filter(e => getComputedStyle(e).backgroundColor !== 'rgba(0, 0, 0, 0)')
      return painted.length > 2 || all.some(e => e.matches(`img, svg, canvas, video, iframe, button, ${fields}`))
    },
    aim(target) {
      const e = find(target, controls, true)
      if (!e) return { refusal: 'nothing visible has that text, label or selector' }
      if (e.closest(':disabled')) return { refusal: 'it is disabled' }
      e.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' })
      const box = e.getClientRects()[0], x = box.x + box.width / 2, y = box.y + box.height / 2
      const top = e.getRootNode().elementFromPoint(x, y)
      if (!e.contains(top) && !top?.contains(e) && top?.closest('label')?.control !== e) return { refusal: `a <${top?.localName}> covers it` }
      return { x, y }
    },
    focus(target, value) {
      const e = find(target, fields, false)
      if (!e) return { refusal: 'no visible field has that label, placeholder, name or selector' }
      if (e.disabled || e.readOnly) return { refusal: 'the field takes no input' }
      e.focus()
      if (!e.matches('select, [type=date], [type=time], [type=datetime-local], [type=month], [type=week], [type=range], [type=color]')) {
        e.select ? e.select() : getSelection().selectAllChildren(e)
        return {}
      }
      value = [...(e.options ?? [])].find(option => plain(option.text) === plain(value))?.value ?? value
      // The prototype's setter passes by React's own, which would hide the change from it.
      Object.getOwnPropertyDescriptor(Object.getPrototypeOf(e), 'value').set.call(e, value)
      if (e.value !== value) return { refusal: 'the field does not take that value' }
      for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, { bubbles: true }))
      return { done: true }
    },
  }) })
})()
