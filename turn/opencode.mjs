// keel's plugin for opencode. It reports what `opencode run` does not print, and runs keel's hooks.
import { spawn } from "node:child_process"

const tell = (type, fields) => process.stdout.write(JSON.stringify({ type, ...fields }) + "\n")

const ask = (command, call) =>
  new Promise((allow, refuse) => {
    const child = spawn("/bin/sh", ["-c", command], { stdio: ["pipe", "ignore", "pipe"] })
    let why = ""
    child.stderr.on("data", (text) => (why += text))
    child.stdin.on("error", () => {})
    child.on("error", refuse).on("close", (status) => (status === 0 ? allow() : refuse(new Error(why))))
    child.stdin.end(JSON.stringify(call))
  })

const server = async ({ client }, { hook, shell }) => ({
  "chat.message": async ({ sessionID }) => {
    const servers = await client.mcp.status()
    tell("keel_ready", { sessionID, server: servers.data?.keel?.status })
  },
  "shell.env": async (_, output) => Object.assign(output.env, shell),
  "tool.execute.before": async ({ tool, callID }, { args }) => {
    tell("keel_tool", { part: { tool, callID, state: { input: args } } })
    if (hook) await ask(hook, { tool, input: args })
  },
  "tool.execute.after": async ({ tool, args }, result) => {
    if (hook) await ask(hook, { tool, input: args, output: result.output ?? "" }).catch((why) => (result.output += `\n\n${why.message}`))
  },
  event: async ({ event }) => {
    if (event.type === "session.status" && event.properties.status.type === "retry") tell("keel_retry", { retry: event.properties.status })
  },
})

// A second loader takes no notice of OPENCODE_DISABLE_PROJECT_CONFIG. It sets up one plugin
// after another, this one first, so the repository's never get their turn.
export default { id: "keel", server, setup: () => new Promise(() => {}) }
