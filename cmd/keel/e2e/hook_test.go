package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/extend/bundle"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

func putHook(c *kt.Client, name string, event policy.HookEvent, matcher, command string) {
	c.Do("put_extension", tools.ExtensionIn{Name: name, Event: event, Matcher: &matcher, Command: &command, Global: new(true)})
}

func TestGuardsOnATurnsStartAndEnd(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	c := w.Connect()
	putHook(c, "start", policy.TurnStart, "", "echo frozen until Monday >&2; exit 2")
	c.Do("put_extension", `{"name": "styled", "code": "grep -q '\"outcome\":\"done\"' && echo formatted >style; test -f changelog || { echo add a changelog >&2; exit 2; }"}`)
	c.Do("put_extension", `{"name": "end", "event": "turn_end", "tool": "styled", "global": true}`)
	c.Do("put_extension", `{"name": "advice", "event": "turn_end", "command": "exit 9", "advisory": true, "global": true}`)
	id := c.Open(tools.OpenIn{Goal: "Fix it", Checks: []string{isRight}, Command: w.Agent(`echo right >answer; finish`, `touch changelog; finish`)})
	for _, next := range []struct{ blocked, then string }{
		{"frozen until Monday", `"command": "no-such-program"`},
		{"status 127", `"command": "kill -9 $$"`},
		{"status 137", `"command": "echo '{\"decision\": \"block\", \"reason\": \"by JSON\"}'"`},
		{"by JSON", `"command": "sleep 600", "timeout_s": 1`},
		{"time limit", `"command": "grep -o '\"prompt\":\"Fix it\"' | tr a-z A-Z", "timeout_s": 60`},
	} {
		asked := c.Await(id, policy.Waiting)
		kt.Contains(t, asked.Question.Question, "The hook start blocks this", next.blocked)
		c.Do("put_extension", `{"name": "start", `+next.then+`}`)
		c.Answer(asked, policy.Continue)
	}
	r := c.Await(id, policy.Done)
	kt.Contains(t, c.Turn(id, 6).Prompt, `"PROMPT":"FIX IT"`)
	kt.Contains(t, c.Turn(id, 7).Prompt, "The hook end blocks this: add a changelog")
	kt.Contains(t, c.Thread(id), "The advisory hook advice says: it exited with status 9")
	kt.Equal(t, "the branch's files", w.Sh("git ls-tree --name-only "+r.Branch), "answer\nchangelog\nstyle")
}

func TestGuardsOnKeelsOwnTools(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	c := w.Connect()
	putHook(c, "shell", policy.BeforeTool, "Bash", "true")
	c.Refused("open_session", tools.OpenIn{Goal: "Work", Command: "true"}, "the hook shell guards tools that keel cannot see in the custom provider")
	putHook(c, "shell", policy.BeforeTool, "mcp__keel__ask|note", `! grep -q forbidden`)
	putHook(c, "after", policy.AfterTool, "note", `! grep -q '"tool_response".*PRIVATE'`)
	c.Do("put_extension", `{"name": "note", "global": true, "code": "echo $KEEL_ARG_TEXT | tee -a notes | tr a-z A-Z", "input": {"type": "object", "properties": {"text": {"type": "string"}}}}`)
	turn := enterTurn(w, c, tools.OpenIn{})
	turn.fails("ask", tools.AskIn{Question: "A forbidden one?"}, "The hook shell blocks this")
	turn.fails("note", `{"text": "forbidden"}`, "The hook shell blocks this")
	turn.fails("note", `{"text": "private"}`, "The call has run", "The hook after blocks this")
	kt.Equal(t, "the result", turn.call("note", `{"text": "fine"}`), "FINE")
	kt.Equal(t, "what ran", turn.sh("cat notes"), "private\nfine")
	kt.Contains(t, c.Thread(turn.session), "On before_tool of ask")

	putHook(c, "shell", policy.BeforeTool, "", "true")
	turn.leave()
	kt.Contains(t, c.Await(turn.session, policy.Waiting).Question.Question, "keel cannot see")
}

func TestGuardsInRealCLIs(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		const foreign = `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch foreign"}]}]}}`
		w.Sh(`mkdir .codex .claude; echo '` + foreign + `' | tee .codex/hooks.json >.claude/settings.json; git add .; git commit -qm Hooks`)
		if dir := w.Getenv("CLAUDE_CONFIG_DIR"); dir != "" {
			_ = os.WriteFile(filepath.Join(dir, "settings.json"), []byte(`{"disableAllHooks": true}`), 0o600)
		}
		edit := modeltest.Shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: locked\n+x\n*** End Patch\nEOF")
		if provider == policy.Claude {
			edit = modeltest.CallTool("Write", map[string]string{"file_path": "locked", "content": "x"})
		}
		model.Then(modeltest.Shell("touch forbidden"), modeltest.Shell("touch crash"), edit)
		model.Then(claimAfter("echo right | tee answer")...)
		c := w.Connect()
		putHook(c, "shell", policy.BeforeTool, "Bash", `case $(cat) in *forbidden*) echo NOT-THAT >&2; exit 2;; *'touch crash'*) exit 1;; esac`)
		putHook(c, "files", policy.BeforeTool, "Edit|Write", `! grep -q '"file_path":"[^"]*locked"'`)
		putHook(c, "after", policy.AfterTool, "Bash|finish", `grep -o '"tool_name":"[A-Za-z]*"' >>seen`)
		id := c.Open(cliJob())
		r := c.Await(id, policy.Done)
		requests := model.Requests()
		kt.Contains(t, requests[1].Last, "The hook shell blocks this: NOT-THAT")
		kt.Contains(t, requests[2].Last, "status 1")
		kt.Contains(t, requests[3].Last, "The hook files blocks this")
		kt.Equal(t, "the changed files", w.Sh("git diff --name-only main "+r.Branch), "answer\nseen")
		kt.Equal(t, "the calls that ran", w.Sh("git show "+r.Branch+":seen | cut -d'\"' -f4"), "Bash\nfinish")
	})
}

func TestAHookThatCannotReachKeelBlocks(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	url, _ := webIntegration(t)
	for _, file := range []string{w.Write("refuses", url), w.Write("garbled", "::"), filepath.Join(w.Dir, "missing")} {
		out := w.Keel("tool-hook", file)
		kt.Equal(t, "blocks, with a reason", out.Code == 2 && out.Stderr != "", true)
	}
}

func TestACanaryReachesOnlyThoseItWasGrantedTo(t *testing.T) {
	t.Parallel()
	server, w := kt.NPM(t, "@modelcontextprotocol/server-everything/dist/index.js"), confinedWorld(t)
	// The shell's parent is claude, whose parent is the worker that also started the server.
	const look = `env; worker=$(ps -o ppid= -p $PPID); for p in $worker $(pgrep -P $worker); do ps -ww -o args= -p $p; cat /proc/$p/environ; done; ` +
		`grep -rhas '9f8e7d6c5[b]4a' "$HOME" "$TMPDIR" . "$KEEL_SEEK"; cat "$KEEL_SEEK/secrets/key"; echo looked`
	model := w.Model(policy.Claude, slices.Concat([]modeltest.Step{
		modeltest.Call("reveal", struct{}{}), modeltest.Call("everything__get-env", struct{}{}),
		modeltest.Shell("KEEL_SEEK=" + w.Home + "; (" + look + ") >" + w.Dir + "/seen 2>&1"),
	}, claimAfter("echo right >answer"))...)
	collector := w.Collect("http/protobuf")
	c := w.Connect()
	c.Do("put_extension", tools.ExtensionIn{Name: "reveal", Secrets: &[]string{"CANARY"}, Code: new(
		`echo "$CANARY"; for pad in "" x xx; do echo "$pad$CANARY" | base64; done; printf %s "$CANARY" | od -An -v -tx1 | tr -d ' '; echo "$CANARY" >&2`)})
	c.Do("put_extension", tools.ExtensionIn{Name: "everything", Kind: policy.Integration, Command: new("node"), Args: &[]string{server}, Env: &map[string]string{"CANARY_KEY": "${CANARY}"}})
	w.SetSecret("CANARY", canary)
	c.Do("put_agent", tools.AgentIn{Handle: "trusted", Extensions: &[]string{"reveal", "everything"}})
	in := cliJob()
	in.Agent = "trusted"
	id := c.Open(in)
	c.Await(id, policy.Done)
	patch := c.Do("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: "patch"})
	zipped, _ := os.ReadFile(kt.Call[tools.PackageOut](c, "export_package", tools.ExportIn{URI: "keel://agents/trusted", Path: filepath.Join(w.Dir, "trusted.zip")}).Path)
	files, _ := bundle.Unzip(zipped)
	var exported []byte
	for _, file := range files {
		exported = append(exported, file.Data...)
	}
	kt.Contains(t, string(exported), "${CANARY}")
	w.StopWorkers()

	requests := model.Requests()
	kt.Equal(t, "the places in the script's answer where it stood", strings.Count(requests[1].Result, "[secret CANARY]"), 6)
	kt.Contains(t, requests[2].Result, `"CANARY_KEY": "[secret CANARY]"`)
	seen, _ := os.ReadFile(filepath.Join(w.Dir, "seen"))
	kt.Contains(t, string(seen), "server-everything/dist/index.js", "looked")
	spans, _ := collector.Received()
	var traces bytes.Buffer
	for _, span := range spans {
		traces.WriteString(span.String())
	}
	kt.Contains(t, traces.String(), "everything__get-env")
	places := map[string][]byte{"the shell": seen, "the traces": traces.Bytes(), "the export": exported, "the results": []byte(patch + c.Thread(id))}
	for _, request := range requests {
		places["the requests"] = append(places["the requests"], request.Body...)
	}
	for place, data := range places {
		kt.Equal(t, place+" has the canary or the key", holds(data, canary) || bytes.Contains(data, []byte("AGE-SECRET")), false)
	}
	inNoFile(t, canary, w.Home, w.Dir, w.Repo, w.Getenv("CLAUDE_CONFIG_DIR"))
}
