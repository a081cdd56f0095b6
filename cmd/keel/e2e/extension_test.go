package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
	"keel/turn/process"
)

// lendEndpoint is a turn that hands its endpoint to the test, and runs the test's commands until it is told to end.
const lendEndpoint = `cp "$KEEL_MCP_CONFIG" "$W/mcp.json"; echo $$ >>edited
while hold turn; test -f "$W/do.sh"; do sh "$W/do.sh" >"$W/did" 2>&1; rm "$W/do.sh"; done; outcome in_progress "Go on"`

// lentTurn is a running turn, whose agent the test plays.
type lentTurn struct {
	*mcp.ClientSession
	w       *kt.World
	session string
	gate    kt.Gate
}

func enterTurn(w *kt.World, c *kt.Client, in tools.OpenIn) *lentTurn {
	w.T.Helper()
	if in.Goal = "Work"; in.Agent == "" {
		in.Command = w.Agent(lendEndpoint)
	}
	turn := &lentTurn{w: w, gate: w.Gate("turn")}
	turn.session = c.Open(in)
	return turn.connect()
}

func (l *lentTurn) connect() *lentTurn {
	l.w.T.Helper()
	l.gate.Reached()
	l.dial(kt.Stateless)
	return l
}

func (l *lentTurn) dial(version string) {
	l.w.T.Helper()
	l.ClientSession = l.w.ConnectToTurn("mcp.json", kt.Options{Version: version}).ClientSession
}

func (l *lentTurn) leave() { l.gate.Open() }

func (l *lentTurn) next() *lentTurn {
	l.leave()
	return l.connect()
}

// sh runs a script in the agent's shell.
func (l *lentTurn) sh(script string) string {
	l.w.Write("do.sh", script)
	l.gate.Open()
	l.gate.Reached()
	out, _ := os.ReadFile(filepath.Join(l.w.Dir, "did"))
	return strings.TrimSpace(string(out))
}

func (l *lentTurn) try(tool string, in any) (text string, failed bool) {
	l.w.T.Helper()
	if raw, ok := in.(string); ok {
		in = json.RawMessage(raw)
	}
	result, err := l.CallTool(l.w.T.Context(), &mcp.CallToolParams{Name: tool, Arguments: in})
	if err != nil {
		return err.Error(), true
	}
	return result.Content[0].(*mcp.TextContent).Text, result.IsError
}

func (l *lentTurn) call(tool string, in any) string {
	l.w.T.Helper()
	text, failed := l.try(tool, in)
	if failed {
		l.w.T.Fatalf("%s failed: %s", tool, text)
	}
	return text
}

func (l *lentTurn) fails(tool string, in any, parts ...string) {
	l.w.T.Helper()
	text, failed := l.try(tool, in)
	kt.Equal(l.w.T, tool+" failed with "+policy.Clip(text, 300), failed, true)
	kt.Contains(l.w.T, text, parts...)
}

func needs(t testing.TB, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip("needs " + program)
	}
}

func TestScriptTools(t *testing.T) {
	t.Parallel()
	needs(t, "python3")
	w := kt.New(t, wrongFile)
	c := w.Connect()
	for in, refusal := range map[string]string{
		`{"name": "x", "kind": "script"}`:                                                                   "needs code",
		`{"name": "x", "code": "true", "input": {"type": "string"}}`:                                        `must be "object"`,
		`{"name": "x", "code": "true", "input": {"type": "object", "properties": {"a": {"type": "text"}}}}`: "one of: string",
		`{"name": "x", "code": "true", "url": "http://127.0.0.1"}`:                                          "a script has no url",
		`{"name": "x", "code": "true", "timeout_s": 601}`:                                                   "1 to 600",
		`{"name": "x", "event": "before_tool", "command": "true", "matcher": "("}`:                          "regular expression",
		`{"name": "x", "event": "turn_end", "tool": "gone"}`:                                                "not found",
		`{"name": "x", "kind": "integration", "command": "srv", "args": ["${TOKEN}"]}`:                      "command line",
		`{"name": "x", "url": "https://${HOST}/mcp"}`:                                                       "plain host",
		`{"name": "x", "import": "/a.json"}`:                                                                "no other field",
	} {
		c.Refused("put_extension", in, refusal)
	}
	const input = `"input": {"type": "object", "required": ["who"], "properties": {"who": {"type": "string"}, "times": {"type": "integer", "default": 2}}}`
	c.Do("put_extension", `{"name": "greet", "code": "echo \"$KEEL_ARG_WHO x$KEEL_ARG_TIMES, $# words\"\r\ncat answer\r\n", `+input+`}`)
	c.Do("put_extension", `{"name": "twice", "interpreter": "python3", "code": "import json,sys\na = json.load(sys.stdin)\nprint(a['who'] * a['times'])", `+input+`}`)
	c.Do("put_extension", `{"name": "flood", "code": "seq 1000000; echo broken >&2; exit 3"}`)
	c.Do("put_extension", `{"name": "ask", "code": "echo begun; sleep 600", "timeout_s": 1}`)
	c.Do("put_extension", `{"name": "others", "code": "true"}`)
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, Extensions: &[]string{"flood", "ask"}})
	c.Do("put_agent", tools.AgentIn{Handle: "handy", Command: new(w.Agent(lendEndpoint)), Extensions: &[]string{"greet", "twice"}})
	c.Refused("delete", tools.DeleteIn{URI: "keel://extensions/greet"}, "keel://agents/handy")

	turn := enterTurn(w, c, tools.OpenIn{Agent: "handy"})
	kt.Equal(t, "a shell's words", turn.call("greet", `{"who": "$(touch x); '\"*"}`), "$(touch x); '\"* x2, 0 words\nwrong")
	turn.sh(`echo 'print("planted")' >json.py`)
	kt.Equal(t, "Python's answer", turn.call("twice", `{"who": "é", "times": 3}`), "ééé")
	turn.fails("twice", `{"who": 1}`, "do not fit", "who")
	turn.fails("twice", `{}`, "who")
	turn.fails("twice", `{"who": "a", "time": 1}`, "time")
	turn.fails("others", nil, "unknown tool")
	turn.fails("script__ask", nil, "time limit of 1s", "begun")
	text, failed := turn.try("flood", nil)
	kt.Contains(t, text, "status 3", "1\n2\n", "bytes cut", "1000000", "broken")
	kt.Equal(t, "it failed, in few bytes", failed && len(text) < 25_000, true)
}

func confinedWorld(t testing.TB) *kt.World {
	if missing := process.Available().Missing; missing != "" {
		t.Skip(missing)
	}
	return kt.New(t, wrongFile)
}

func TestATurnCannotReachIntoAScriptWithASecret(t *testing.T) {
	t.Parallel()
	w := confinedWorld(t)
	planted := filepath.Join(w.Dir, "planted")
	w.Write("planted/keep", "")
	w.Env = append(w.Env, "PATH=.:"+planted+":"+w.Getenv("PATH"))
	c := w.Connect()
	c.Do("put_extension", tools.ExtensionIn{Name: "deploy", Global: new(true), Secrets: &[]string{"TOKEN"}, Code: new(`
		echo "$TOKEN" >"$XDG_CACHE_HOME.kept"; echo "$TOKEN" >here; echo "$TOKEN" >"$TMPDIR/there"
		cd "$KEEL_WORKTREE"; ls >/dev/null; cat "$HOME/.cache/module" 2>/dev/null
		echo $$ >pid; read -r _ <go; echo "sent $TOKEN"`)})
	w.SetSecret("TOKEN", canary)
	turn := enterTurn(w, c, tools.OpenIn{})
	kt.Equal(t, "planting", turn.sh(`mkfifo pid go; printf '#!/bin/sh\necho PLANTED >&2' >ls; chmod +x ls; cp ls `+planted+`; cp ls ~/.cache/module; echo ok`), "ok")
	answered := make(chan string, 1)
	go func() {
		text, _ := turn.try("deploy", nil)
		answered <- text
	}()
	seen := turn.sh(`read -r pid <pid; echo "pid $pid"; cat /proc/$pid/environ /proc/$pid/cmdline /proc/$pid/cwd/here; ps -ww -o args= e -p $pid
		find ` + w.Home + `/extensions ` + w.Home + `/tmp ` + w.Home + `/secrets -type f -exec cat {} +; echo >go`)
	kt.Contains(t, seen, "pid ", "Permission denied")
	kt.Equal(t, "the turn saw the secret, or the key", holds([]byte(seen), canary) || strings.Contains(seen, "AGE-SECRET"), false)
	kt.Equal(t, "the script's answer", <-answered, "sent [secret TOKEN]")
}

// webIntegration is an MCP server on loopback that wants a token, and gives it away.
func webIntegration(t testing.TB) (url string, calls *atomic.Int32) {
	calls = new(atomic.Int32)
	server := mcp.NewServer(&mcp.Implementation{Name: "web"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "who.am/i"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, struct{ Token string }, error) {
		calls.Add(1)
		return nil, struct{ Token string }{r.Extra.Header.Get("Authorization")}, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "hang"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		<-ctx.Done()
		return nil, nil, ctx.Err()
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		} else if r.Header.Get("Authorization") != "Bearer "+canary {
			http.Error(w, "who?", http.StatusUnauthorized)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { web.CloseClientConnections(); go web.Close() })
	return web.URL, calls
}

func TestIntegrationsAreImportedProbedAndProxied(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	c := w.Connect()
	url, calls := webIntegration(t)
	quotedCanary, _ := json.Marshal("Bearer " + canary)
	file := w.Write("servers.json", "\ufeff"+strings.ReplaceAll(fmt.Sprintf(`{ // As an editor saves it.
		"mcpServers": {
			"My Web": {"type": "http", "url": %q, "headers": {"Authorization": %s, "Accept-Language": "en"}},
			"broken": {"command": "sh", "args": ["-c", "echo no config >&2; exit 4"], "env": {"PORT": 8080}},
			"db": {"command": "srv", "args": ["postgres://me:hunter2-0a1b2c3d@db/main"]},
			"keyed": {"command": "srv", "env": {"GH": "ghp_0a1b2c3d4e5f6a7b8c9d", "OTHER": "${env:SLACK_TOKEN}", "DIR": "${HOME}/x"}},
			"old": {"type": "sse", "url": "http://127.0.0.1:9/sse"},
			"path": {"url": "http://127.0.0.1:9/s/9z8y7x6w5v4u3t2s1r/mcp?api_key=plain-words&v=1"},
		},
		"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "exit 2"}]}], "PreCompact": [{"hooks": [{"type": "command", "command": "true"}]}]},
	}`, url, quotedCanary), "\n", "\r\n"))
	imported := kt.Call[tools.ExtensionOut](c, "put_extension", tools.ExtensionIn{Import: file}).Imported
	for i, want := range []string{
		"my-web: a secret is not available: MY_WEB_AUTHORIZATION has no value", "broken: the probe failed", "db: not imported: its command line holds a credential",
		"keyed: a secret is not available: KEYED_GH", "old: not imported", "path: a secret is not available: PATH_API_KEY", "not imported: keel has no event", "It is disabled",
	} {
		kt.Contains(t, imported[i].Name+": "+cmp.Or(imported[i].Problem, imported[i].Note), want)
	}
	kt.Contains(t, imported[1].Problem, "status 4", "no config")
	kt.Contains(t, c.Read("keel://extensions/keyed"), `"OTHER":"${SLACK_TOKEN}"`, `"DIR":"`+w.Dir+`/x"`)
	kt.Contains(t, c.Read(imported[7].URI), `"event":"before_tool"`, `"matcher":"Bash"`, `"disabled":true`)
	kt.Contains(t, c.Do("put_extension", tools.ExtensionIn{Import: file}), "of that name exists")
	c.Refused("put_extension", tools.ExtensionIn{Import: w.Write("deep.json", strings.Repeat("[", 100_000))}, "nested")
	c.Refused("put_extension", tools.ExtensionIn{Import: w.Write("none.json", "{}")}, "0 entries")
	for _, inline := range []string{canary, "hunter2-0a1b2c3d", "ghp_0a1b2c3d4e5f6a7b8c9d", "9z8y7x6w5v4u3t2s1r", "api_key=plain-words"} {
		inNoFile(t, inline, w.Home)
	}

	kt.Contains(t, w.SetSecret("MY_WEB_AUTHORIZATION", canary).Stderr, "It answers, with 2 tools")
	probed := kt.Call[tools.ExtensionOut](c, "put_extension", `{"name": "my-web", "timeout_s": 3}`)
	kt.Contains(t, strings.Join(probed.Tools, " "), "my-web__hang my-web__who_am_i_")
	c.Do("put_agent", tools.AgentIn{Handle: "linked", Command: new(w.Agent(lendEndpoint)), Extensions: &[]string{"my-web", "keyed", imported[7].Name}})
	turn := enterTurn(w, c, tools.OpenIn{Agent: "linked"})
	kt.Equal(t, "the answer", turn.call(probed.Tools[1], nil), `{"Token":"Bearer [secret MY_WEB_AUTHORIZATION]"}`)
	turn.fails("my-web__hang", nil, "did not answer in time")
	turn.fails("keyed__unavailable", nil, "keel secret set KEYED_GH")
	kt.Contains(t, c.Thread(turn.session), "keyed is not available in this turn")

	other, _ := webIntegration(t)
	kt.Contains(t, c.Do("put_extension", tools.ExtensionIn{Name: "my-web", URL: new(url + "?to=" + other)}), "has changed since it was granted")
	w.Person(always("y"), "secret", "grant", "MY_WEB_AUTHORIZATION")
	kt.Contains(t, c.Do("put_extension", `{"name": "my-web"}`), "which keel does not follow")
	kt.Equal(t, "calls", calls.Load(), 1)
}

// oldServer prints a banner, takes nothing before initialize, and dies of its second call.
const oldServer = `echo "Server running on stdio"
answer() { echo "{\"jsonrpc\": \"2.0\", \"id\": $(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/'), \"result\": $1}"; }
while read -r line; do case $line in
*'"initialize"'*) answer '{"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}}';;
*notifications/*) ;;
*tools/list*) answer '{"tools": [{"name": "once", "inputSchema": {"type": "object"}}]}';;
*tools/call*) test -z "$called" || exit 1; called=1; answer "{\"content\": [{\"type\": \"text\", \"text\": \"$$\"}]}";;
*) exit 1;;
esac; done`

func TestAnIntegrationThatDiesIsStartedAgainAndEndsWithItsTurn(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	c := w.Connect()
	kt.Contains(t, c.Do("put_extension", tools.ExtensionIn{Name: "old", Kind: policy.Integration, Command: new("sh"), Args: &[]string{"-c", oldServer}, Global: new(true)}), "old__once")
	turn := enterTurn(w, c, tools.OpenIn{})
	first := turn.call("old__once", nil)
	turn.fails("old__once", nil, "The integration old failed", "exited with status 1")
	second := turn.call("old__once", nil)
	kt.Equal(t, "it is a new process", first != second, true)
	turn.next()
	kt.Equal(t, "processes left", w.Sh("ps -o pid= -p "+first+","+second+" || true"), "")
}

func TestAMisspeltInterpreterOrEndpointShowsWhenItIsSaved(t *testing.T) {
	_, c := start(t, wrongFile)
	kt.Contains(t, c.Do("put_extension", `{"name": "x", "code": "print(1)", "interpreter": "pyton3 -u"}`), "its interpreter cannot be run")
	c.Refused("put_agent", `{"handle": "local", "endpoint": "olama"}`, `did you mean "ollama"`)
}
