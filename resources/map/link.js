// The way to keel's tools: through the client that shows the page as an MCP App, or over HTTP from `keel map`.

const hosted = window.parent !== window;
const patience = 60e3;
const me = { name: 'keel-map', version: '1' };
const link = { request: null, readOnly: false };

// connectToHost goes through the handshake of MCP Apps. hear gets the host's notifications, and its requests.
async function connectToHost(hear) {
  const pending = new Map(), post = message => parent.postMessage({ jsonrpc: '2.0', ...message }, '*');
  let lastID = 0;
  addEventListener('message', ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== '2.0') return;
    if (!data.method) return pending.get(data.id)?.(data);
    hear(data.method, data.params ?? {});
    if (data.id === undefined) return;
    const known = data.method === 'ping' || data.method === 'ui/resource-teardown';
    post(known ? { id: data.id, result: {} } : { id: data.id, error: { code: -32601, message: 'Method not found' } });
  });
  link.request = (method, params) => new Promise(resolve => {
    const id = ++lastID, timer = setTimeout(() => pending.get(id)({ error: { message: 'The client did not answer.' } }), patience);
    pending.set(id, reply => { clearTimeout(timer); pending.delete(id); resolve(reply); });
    post({ id, method, params });
  }).then(resultOf);
  const { hostContext = {} } = await link.request('ui/initialize', {
    protocolVersion: '2026-01-26', appInfo: me, appCapabilities: { availableDisplayModes: ['inline', 'fullscreen'] },
  });
  hear('ui/notifications/host-context-changed', hostContext);
  post({ method: 'ui/notifications/initialized' });
  post({ method: 'ui/notifications/size-changed', params: { height: Math.min(640, hostContext.containerDimensions?.maxHeight ?? 640) } });
}

// connectOverHTTP trades the link's key, which works once, for a token that only this tab holds.
async function connectOverHTTP(key) {
  async function post(path, token, headers, body) {
    const response = await fetch(path, { method: 'POST', headers: { Authorization: `Bearer ${token}`, ...headers }, body, signal: AbortSignal.timeout(patience) })
      .catch(() => { throw new Error('keel does not answer. If `keel map` has ended, run it again and open its new link.'); });
    if (response.status === 401) throw new Error('A link works once. Open the newest one that `keel map` has printed.');
    const text = await response.text(), json = text.match(/^(?:data: )?(\{[^\n]*)/m);
    if (!json) throw new Error(text);
    return JSON.parse(json[1]);
  }
  if (key || !sessionStorage.pass) {
    sessionStorage.pass = await post('/enter', key).then(JSON.stringify, error => sessionStorage.pass ?? Promise.reject(error));
  }
  const { token, read_only } = JSON.parse(sessionStorage.pass), version = '2026-07-28', prefix = 'io.modelcontextprotocol/';
  const _meta = { [prefix + 'protocolVersion']: version, [prefix + 'clientInfo']: me, [prefix + 'clientCapabilities']: {} };
  link.readOnly = read_only;
  link.request = (method, params) => post('/mcp', token, {
    'Content-Type': 'application/json', Accept: 'application/json, text/event-stream', 'Mcp-Protocol-Version': version, 'Mcp-Method': method, 'Mcp-Name': params.name,
  }, JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { ...params, _meta } })).then(resultOf);
}

function resultOf({ result, error }) {
  if (error) throw new Error(error.message);
  return result;
}

async function call(name, args) {
  const result = await link.request('tools/call', { name, arguments: args });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

// callSlow follows a call that goes on as a task.
async function callSlow(name, args) {
  const first = await call(name, args);
  while (first.task) {
    const { result } = await call('wait', { task: first.task });
    if (result) return result;
  }
  return first;
}

const readPage = (uri, cursor, max_bytes = 1 << 20) => call('read', { uri, cursor, max_bytes });

// read returns a JSON resource whole, however many pages it takes.
async function read(uri) {
  let data, text = '', cursor;
  do {
    const page = await readPage(uri, cursor);
    if (data) data.items = data.items.concat(page.data.items);
    data ??= page.data;
    text += page.text ?? '';
    cursor = page.cursor;
  } while (cursor);
  return data ?? JSON.parse(text);
}

// readThread returns the lines of one page. With no cursor and no before, they are the newest.
async function readThread(session, { cursor, before, ...filters }, bytes) {
  const query = Object.entries({ ...filters, before: cursor ? '' : before ?? 'end' }).filter(([, value]) => value);
  return (await readPage(`keel://sessions/${session}/thread?${new URLSearchParams(query)}`, cursor, bytes)).data;
}
