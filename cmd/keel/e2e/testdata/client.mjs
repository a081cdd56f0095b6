// Takes a job through keel with the TypeScript SDK's client, which checks each result against its schema.
// Arguments: the SDK's major version, the job, and either keel's path or its URL and token.
const [major, job, target, token] = process.argv.slice(2);
const { Client, StdioClientTransport, StreamableHTTPClientTransport, ElicitRequestSchema } = Object.assign({}, ...await Promise.all(
  (major === "1"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js"]
    : ["client", "client/stdio"]).map((name) => import("@modelcontextprotocol/" + name))));

const client = new Client({ name: "test", version: "0" }, { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: { pin: "2026-07-28" } } });
client.setRequestHandler(major === "1" ? ElicitRequestSchema : "elicitation/create", () => ({ action: "accept", content: { answer: "THE-WORD" } }));
await client.connect(token
  ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: "Bearer " + token } } })
  : new StdioClientTransport({ command: target, env: process.env }));

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

const { tools } = await client.listTools();
const { session } = await call("open_session", JSON.parse(job));
await call("wait", { session, timeout_s: 50 });
const { state, branch } = await call("deliver", { session });
const { contents } = await client.readResource({ uri: `keel://sessions/${session}/thread` });
const { prompts } = await client.listPrompts();
console.log(JSON.stringify({ tools: tools.length, prompts: prompts.length, state, branch, thread: contents[0].text }));
await client.close();
