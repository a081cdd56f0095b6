package bench

import (
	"os/exec"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

// BenchmarkProxy calls a stdio server from npm by turns directly, and through a turn's endpoint with a secret to scrub.
// What the proxy adds includes the client's own cost of HTTP.
func BenchmarkProxy(b *testing.B) {
	for _, version := range []string{kt.Stateful, kt.Stateless} {
		b.Run(version, func(b *testing.B) {
			server, w := kt.NPM(b, "@modelcontextprotocol/server-everything/dist/index.js"), kt.New(b, "touch file")
			c := w.Connect()
			c.Do("put_extension", tools.ExtensionIn{Name: "x", Kind: policy.Integration, Command: new("node"), Args: &[]string{server}, Secrets: &[]string{"KEY"}, Global: new(true)})
			w.SetSecret("KEY", "a-value-to-scrub")
			cmd := exec.Command("node", server)
			cmd.Env = w.Env
			direct := w.ConnectTo(&mcp.CommandTransport{Command: cmd}, kt.Options{Version: kt.Stateful})
			gate := w.Gate("turn")
			c.Open(tools.OpenIn{Command: w.Agent(`cp "$KEEL_MCP_CONFIG" "$W/mcp.json"; hold turn`)})
			gate.Reached()
			turn := w.ConnectToTurn("mcp.json", kt.Options{Version: version})
			took := func(session *mcp.ClientSession, tool string) time.Duration {
				started := time.Now()
				if result, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"message": "hello"}}); err != nil || result.IsError {
					b.Fatal(result, err)
				}
				return time.Since(started)
			}
			var added samples
			worker := w.Workers()[0]
			before := cpuTime(worker)
			for b.Loop() {
				added.add(took(turn.ClientSession, "x__echo") - took(direct.ClientSession, "echo"))
			}
			added.report(b)
			b.ReportMetric((cpuTime(worker)-before).Seconds()*1000/float64(b.N), "cpu-ms")
		})
	}
}
