package turn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keel/policy"
	"keel/turn/modeltest"
	"keel/turn/process"
)

func (r *rig) startAhead(spec Spec) *Spare {
	r.Helper()
	spare := StartAhead(spec)
	if spare == nil {
		r.Fatal("no CLI was started")
	}
	r.Cleanup(spare.End)
	return spare
}

// watchMCP tells of each answer of the endpoint that lists its tools.
func (r *rig) watchMCP() <-chan struct{} {
	target, _ := url.Parse(r.spec.MCPURL)
	listed, proxy := make(chan struct{}, 100), httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		sent, _ := httputil.DumpRequest(request, true)
		if proxy.ServeHTTP(w, request); strings.Contains(string(sent), `"tools/list"`) {
			listed <- struct{}{}
		}
	}))
	r.Cleanup(server.Close)
	r.spec.MCPURL = server.URL
	return listed
}

func TestASpareCostsNothingUntilItsTurn(t *testing.T) {
	eachCLI(t, func(r *rig) {
		r.serveMCP()
		r.run(policy.Completed, modeltest.Say("FIRST-ANSWER"))
		conversations := func() string {
			return r.shell(`find "${CLAUDE_CONFIG_DIR:-$CODEX_HOME}" -name '*.jsonl' -exec cksum {} +`)
		}
		before, listed := conversations(), r.watchMCP()
		contains(r, before, r.spec.Conversation.ID)
		spec := r.confined()
		spec.Prompt, spec.Hooks = "NEVER-SENT", func(context.Context, policy.ToolEvent) string { return "" }

		started := func() *Spare {
			spare := r.startAhead(spec)
			if spec.Agent.Provider == policy.Claude { // codex connects only once it has its prompt.
				<-listed
			}
			return spare
		}
		started().End()
		equal(r, "the conversation", conversations(), before)
		if _, err := os.Stat(spec.PrivateDir); err == nil {
			r.Error("the private folder is left")
		}

		spare := started()
		equal(r, "requests", len(r.model.Requests()), 1)
		spec.Prompt, spec.Hooks = "SECOND-PROMPT", func(context.Context, policy.ToolEvent) string { return "THE-TURNS-GUARD" }
		equal(r, "it fits", spare.Fits(spec), true)
		r.model.Then(modeltest.Call("note", note{"this"}), modeltest.Shell("true"), modeltest.Say("SECOND-ANSWER"))
		due := time.Now()
		result := spare.Run(r.Context(), spec, func(a Activity) { r.seen = append(r.seen, a) })
		equal(r, "the result", fmt.Sprintln(result.Ending, result.Ahead, result.Answer, result.Conversation.ID), fmt.Sprintln(policy.Completed, true, "SECOND-ANSWER", spec.Conversation.ID))
		equal(r, "usage", uncosted(result.Usage), tokens(3))
		equal(r, "the first activity", r.seen[0].Kind, Started)
		equal(r, "its time counts from the turn", !result.Spawned.Before(due) && result.Duration <= time.Since(due), true)
		contains(r, r.lastRequest().Text, "FIRST-ANSWER", "SECOND-PROMPT", "noted this", "THE-TURNS-GUARD")
		lacks(r, r.lastRequest().Text, "NEVER-SENT")
	})
}

const (
	waitsForInput = `cat >/dev/null; `
	claudeAnswers = `echo '{"type":"result","result":"ok"}'`
)

func TestASpareFitsOnlyTheSameTurn(t *testing.T) {
	t.Parallel()
	inHome := func(r *rig, name string) string { return filepath.Join(process.Getenv(r.spec.Env, "HOME"), name) }
	for name, change := range map[string]func(*rig){
		"system":       func(r *rig) { r.spec.System += "!" },
		"model":        func(r *rig) { r.spec.Agent.Model = "other" },
		"budget":       func(r *rig) { r.spec.BudgetUSD = 1 },
		"environment":  func(r *rig) { r.spec.Env = append(r.spec.Env, "A=b") },
		"conversation": func(r *rig) { r.spec.Conversation.ID = "0b0e0e0e-0e0e-4e0e-8e0e-0e0e0e0e0e0e" },
		"token":        func(r *rig) { r.spec.MCPToken = "other" },
		"grant":        func(r *rig) { r.spec.Allow = []string{"Edit(//a)"} },
		"confinement":  func(r *rig) { r.spec.Confine = r.spec.Confine.Writing("/srv") },
		"hooks":        func(r *rig) { r.spec.Hooks = func(context.Context, policy.ToolEvent) string { return "" } },
		"program": func(r *rig) {
			program(r, r.spec.Access.Path+".new", "exit 1")
			r.shell("p=" + r.spec.Access.Path + "; mv $p.new $p")
		},
		"CLAUDE.md":    func(r *rig) { write(r, r.path("CLAUDE.md"), "Other words.") },
		"import":       func(r *rig) { write(r, r.path("docs/style.md"), "Be brief.") },
		"rule":         func(r *rig) { write(r, r.path(".claude/rules/go/tests.md"), "Test.") },
		"settings":     func(r *rig) { write(r, inHome(r, ".claude/settings.json"), "{}") },
		"key":          func(r *rig) { write(r, inHome(r, ".claude.json"), `{"primaryApiKey": "other"}`) },
		"account":      func(r *rig) { write(r, inHome(r, ".claude.json"), `{"oauthAccount": {"accountUuid": "other"}}`) },
		"file in home": func(r *rig) { write(r, inHome(r, "data.csv"), "The sandbox would refuse it.") },
	} {
		t.Run(name, func(t *testing.T) {
			r := scripted(t, policy.Claude, waitsForInput)
			write(t, r.path("CLAUDE.md"), "See @docs/style.md")
			r.spec.Confine = &process.Confinement{Hide: []string{write(t, inHome(r, "hidden"), "")}, TempIn: t.TempDir()}
			spare := r.startAhead(r.spec)
			r.spec.Prompt = "Any prompt"
			write(t, inHome(r, ".claude.json"), `{"numStartups": 2}`)
			equal(t, "it fits at first", spare.Fits(r.spec), true)
			change(r)
			equal(t, "it fits", spare.Fits(r.spec), false)
		})
	}
}

func TestASpareDoesNotFitAFolderThatWasMadeAgain(t *testing.T) {
	t.Parallel()
	r := scripted(t, policy.Codex, waitsForInput)
	spare := r.startAhead(r.spec)
	equal(t, "it fits at first", spare.Fits(r.spec), true)
	equal(t, "the error", errors.Join(os.Rename(r.spec.Dir, r.spec.Dir+".old"), os.Mkdir(r.spec.Dir, 0o700)), nil)
	equal(t, "it fits", spare.Fits(r.spec), false)
}

func TestNoSpareRenewsTheLoginOfCodex(t *testing.T) {
	t.Parallel()
	login := func(token string, age time.Duration) string {
		return fmt.Sprintf(`{"tokens": {"access_token": %q}, "last_refresh": %q}`, token, time.Now().Add(-age).Format(time.RFC3339))
	}
	const days = 24 * time.Hour
	for text, starts := range map[string]bool{
		login(codexToken(time.Now().Add(time.Minute).Unix()), 0): false, login(codexToken(time.Now().Add(days).Unix()), 9*days): true,
		login("opaque", 9*days): false, login("opaque", days): true, `{"OPENAI_API_KEY": "dummy"}`: true,
	} {
		r := scripted(t, policy.Codex, waitsForInput)
		r.spec.Access.Billing = policy.BilledByLogin
		write(t, filepath.Join(codexHome(r.spec.Env), "auth.json"), text)
		spare := StartAhead(r.spec)
		if equal(t, "it starts with "+text, spare != nil, starts); spare != nil {
			spare.End()
		}
	}
}

func TestNoSpareRunsTheUsersPrograms(t *testing.T) {
	t.Parallel()
	const enabled, installed = `{"enabledPlugins": {"p@m": true}}`, `{"plugins": {"p@m": [{"installPath": "HOME/p"}]}}`
	for _, c := range []struct {
		starts bool
		files  []string
	}{
		{true, []string{"settings.json", `{"hooks": {"PreToolUse": [], "Stop": []}, "enabledPlugins": {"p@m": false}}`}},
		{false, []string{"settings.json", `{"hooks": {"SessionStart": []}}`}},
		{false, []string{"remote-settings.json", `{"hooks": {"NotYetInvented": []}}`}},
		{false, []string{"settings.json", `{"apiKeyHelper": "print-key"}`}},
		{false, []string{"settings.json", `{"proxyAuthHelper": "print-header"}`}},
		{false, []string{"remote-settings.json", `{"policyHelper": {"path": "/bin/policy"}}`}},
		{false, []string{"settings.json", `{"hooks": `}},
		{false, []string{"settings.json", enabled}},
		{true, []string{"settings.json", enabled, "plugins/installed_plugins.json", installed}},
		{false, []string{"settings.json", enabled, "plugins/installed_plugins.json", installed, "p/hooks/hooks.json", `{"hooks": {"SessionEnd": []}}`}},
		{false, []string{"settings.json", enabled, "plugins/installed_plugins.json", installed, "p/.claude-plugin/plugin.json", `{"hooks": "./own.json"}`}},
		{false, []string{"settings.json", enabled, "plugins/installed_plugins.json", installed, "plugins/known_marketplaces.json", `{"m": {"installLocation": "HOME/m"}}`,
			"m/.claude-plugin/marketplace.json", `{"plugins": [{"name": "p", "hooks": {}}]}`}},
		{false, []string{".credentials.json", fmt.Sprintf(`{"claudeAiOauth": {"expiresAt": %d}}`, time.Now().UnixMilli())}},
	} {
		r := scripted(t, policy.Claude, waitsForInput)
		home := claudeHome(r.spec.Env)
		for i := 0; i < len(c.files); i += 2 {
			write(t, filepath.Join(home, c.files[i]), strings.ReplaceAll(c.files[i+1], "HOME", home))
		}
		spare := StartAhead(r.spec)
		if equal(t, fmt.Sprint("it starts with ", c.files), spare != nil, c.starts); spare != nil {
			spare.End()
		}
	}
}

func TestASparesTurnEndsAsAnyOther(t *testing.T) {
	t.Parallel()
	t.Run("its CLI has died", func(t *testing.T) {
		r := scripted(t, policy.Claude, `if mkdir first; then until [ -e die ]; do sleep 0.01; done; exit 1; fi; `+waitsForInput+claudeAnswers)
		spare := r.startAhead(r.spec)
		write(t, r.path("die"), "")
		<-spare.done
		result := spare.Run(t.Context(), r.spec, nil)
		equal(t, "the result", fmt.Sprintln(result.Ending, result.Ahead), fmt.Sprintln(policy.Completed, false))
	})
	t.Run("over time", func(t *testing.T) {
		r := scripted(t, policy.Claude, waitsForInput+"sleep 600")
		r.spec.Timeout = time.Nanosecond
		result := r.startAhead(r.spec).Run(t.Context(), r.spec, nil)
		equal(t, "the result", fmt.Sprintln(result.Ending, result.Ahead), fmt.Sprintln(policy.OverTime, true))
	})
	t.Run("interrupted", func(t *testing.T) {
		r := scripted(t, policy.Claude, waitsForInput+`echo '{"type":"system","subtype":"init"}'; exec sleep 600`)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		equal(t, "the ending", r.startAhead(r.spec).Run(ctx, r.spec, func(Activity) { cancel() }).Ending, policy.Interrupted)
	})
}
