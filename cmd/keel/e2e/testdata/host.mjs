// A client that shows MCP Apps, made of the official SDK and host bridge. It calls status, and shows the app that the tool names.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { AppBridge, PostMessageTransport, getToolUiResourceUri, RESOURCE_MIME_TYPE } from '@modelcontextprotocol/ext-apps/app-bridge';

const me = { name: 'test', version: '0' }, input = { session: location.hash.slice(1) };
const client = new Client(me);
await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', location)));
const { tools } = await client.listTools();
const { contents: [app] } = await client.readResource({ uri: getToolUiResourceUri(tools.find(tool => tool.name === 'status')) });
if (app.mimeType !== RESOURCE_MIME_TYPE) throw new Error(app.mimeType);
window.withApps = tools.filter(getToolUiResourceUri).map(tool => tool.name);

// It has no allow-forms, as a client need not. allow-same-origin lets the test look inside.
const frame = Object.assign(document.createElement('iframe'), { sandbox: 'allow-scripts allow-same-origin', width: 720 });
document.body.append(frame);
const bridge = window.bridge = new AppBridge(client, me, { serverTools: {} }, { hostContext: { theme: 'dark', availableDisplayModes: ['inline', 'fullscreen'] } });
bridge.onsizechange = ({ height }) => { frame.height = height; };
bridge.onrequestdisplaymode = async ({ mode }) => ({ mode });
bridge.oninitialized = async () => {
  await bridge.sendToolInput({ arguments: input });
  await bridge.sendToolResult(await client.callTool({ name: 'status', arguments: input }));
};
await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
frame.srcdoc = app.text;
