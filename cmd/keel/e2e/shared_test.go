package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
	"keel/turn/modeltest"
)

func newToken(w *kt.World, name, role string, projects ...string) string {
	w.T.Helper()
	return kt.JSON[struct{ Token string }](w, 0, "token", "create", name, "--role", role, "--project", strings.Join(projects, ",")).Token
}

func connectAs(w *kt.World, url, token string, o kt.Options) *kt.Client {
	w.T.Helper()
	return w.ConnectTo(&mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: kt.Bearer(token)}, MaxRetries: -1}, o)
}

// told gives all that a call answers, whether a result or an error.
func told[Result any](result Result, err error) string {
	data, _ := json.Marshal(result)
	return fmt.Sprint(string(data), err)
}

func TestATokenForOneProjectLearnsNothingOfAnother(t *testing.T) {
	w, owner := start(t, wrongFile)
	// Everything of the other project has "zebra" in it, but for its ids and its path.
	other := gittest.New(t, `echo wrong >answer; echo 'export const zebra = 1' >zebra.js; echo '# zebra' >PLAN.md`)
	owner.Do("put_project", `{"name": "ours", "path": "`+w.Repo+`"}`)
	owner.Do("put_guidance", `{"name": "zebra-rule", "kind": "rule", "text": "zebra"}`)
	owner.Do("put_agent", `{"handle": "zebra-agent", "guidance": ["zebra-rule"]}`)
	owner.Do("put_workflow", `{"name": "zebra-flow"}`)
	owner.Do("put_project", fmt.Sprintf(`{"name": "zebra", "path": %q, "agents": ["zebra-agent"], "workflow": "zebra-flow"}`, other))
	owner.Do("request_secret", `{"name": "ZEBRA_KEY", "description": "zebra"}`)
	asked := fieldOf(owner.Do("update_requirement", `{"side": "origin", "action": "open", "origin": "zebra", "target": "ours", "title": "zebra wants", "details": "zebra"}`), "requirement")
	kt.JSON[json.RawMessage](w, 0, "budget", "project/zebra", "--daily", "5")
	gate := w.Gate("theirs")
	in := job(w.Agent(`outcome needs_user zebra`, `hold theirs; `+putRight))
	in.Goal, in.Project, in.Key = "zebra goal", "zebra", "key"
	theirs := owner.Await(owner.Open(in), policy.Waiting)

	url, _ := w.ServeHTTP()
	updates := make(chan string, 100)
	c := connectAs(w, url, newToken(w, "ci", "supervise", "ours"), kt.Options{Version: kt.Stateful, ClientOptions: mcp.ClientOptions{
		ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI },
	}})
	ctx := t.Context()
	for _, uri := range []string{"keel://sessions", "keel://decisions", "keel://costs", "keel://workers", "keel://sessions/" + theirs.Session, "keel://projects/zebra", "keel://agents/coder"} {
		must(t, c.Subscribe(ctx, &mcp.SubscribeParams{URI: uri}))
	}
	owner.Answer(theirs, "zebra")
	gate.Reached()

	// A name of the other project's must get the answer that a name of nothing gets.
	same := func(what, name, nothing string, ask func(string) string) {
		got, want := strings.ReplaceAll(ask(name), name, "NAME"), strings.ReplaceAll(ask(nothing), nothing, "NAME")
		if got != want || regexp.MustCompile(`(?i)zebra|`+theirs.Session+`|`+regexp.QuoteMeta(other)).MatchString(got) {
			t.Errorf("%s of %s:\n%s\nand of nothing:\n%s", what, name, got, want)
		}
	}
	names := map[string]string{
		"zebra": "zebrb", other: other + "x", theirs.Session: "22222222", theirs.Decision: "22222222-1", asked: "33333333",
		"zebra-agent": "zebrb-agent", "zebra-rule": "zebrb-rule", "zebra-flow": "zebrb-flow", other + "/PLAN.md": other + "/PLAN.mx",
	}
	given := map[string]string{"answer": "x", "text": "x", "goal": "x", "file": "answer", "path": "answer", "task": "x", "sql": "select 1", "package": "x", "problem": "x", "choice": "x", "side": "target", "action": "take", "command": "true"}
	for _, tool := range c.Tools {
		var schema struct{ Properties map[string]json.RawMessage }
		data, _ := json.Marshal(tool.InputSchema)
		must(t, json.Unmarshal(data, &schema))
		for _, argument := range []string{"project", "session", "decision", "requirement", "agent", "workflow", "plan_file"} {
			for name, nothing := range names {
				if schema.Properties[argument] == nil || (argument == "decision") != (name == theirs.Decision) {
					continue
				}
				same(tool.Name+" "+argument, name, nothing, func(name string) string {
					arguments := map[string]string{argument: name}
					for key, value := range given {
						if schema.Properties[key] != nil && (key != "task" || tool.Name != "wait") {
							arguments[key] = value
						}
					}
					answer := told(c.CallTool(ctx, &mcp.CallToolParams{Name: tool.Name, Arguments: arguments}))
					return strings.ReplaceAll(answer, policy.SessionOf(name)+`\"`, `ID\"`)
				})
			}
		}
	}
	for _, r := range resources.All() {
		for name, nothing := range names {
			same(r.URI, name, nothing, func(name string) string {
				return told(c.ReadResource(ctx, &mcp.ReadResourceParams{URI: regexp.MustCompile(`\{\w+\}`).ReplaceAllString(r.URI, name)}))
			})
		}
	}
	for _, variable := range []string{"project", "session", "agent", "guidance", "workflow", "extension", "board", "requirement", "node", "turn"} {
		same("completion of "+variable, theirs.Session, "22222222", func(session string) string {
			return told(c.Complete(ctx, &mcp.CompleteParams{
				Ref: &mcp.CompleteReference{Type: "ref/resource", URI: "keel://sessions/{session}"}, Argument: mcp.CompleteParamsArgument{Name: variable},
				Context: &mcp.CompleteContext{Arguments: map[string]string{"session": session}},
			}))
		})
	}
	kt.Equal(t, "the list", c.Do("status", `{}`), `{"total":0,"sessions":[]}`)
	gate.Open()
	owner.Await(theirs.Session, policy.Done)
	owner.Do("put_agent", `{"handle": "coder", "prompt": "A change that the token may see"}`)
	kt.Equal(t, "the first notification", <-updates, "keel://agents/coder")

	// Its own sessions work, under the same idempotency key, and their shells see no more than it does.
	in = job(w.Agent(`cat ` + other + `/zebra.js "$PROMPT" >seen; ` + putRight))
	in.Key, in.Files.Files = "key", []string{filepath.Join(other, "zebra.js")}
	c.Refused("open_session", in, "inline_files")
	in.Files.Files = nil
	seen := w.Sh("git show " + c.Await(c.Open(in), policy.Done).Branch + ":seen")
	kt.Equal(t, "its turn saw the other project", strings.Contains(seen, "zebra"), false)
	kt.Contains(t, seen, in.Goal)
}

func TestRolesRevocationAndTheAuditTrail(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	kt.JSON[json.RawMessage](w, 0, "call", "put_project", `{"name": "shop", "path": "`+w.Repo+`"}`)
	url, _ := w.ServeHTTP()
	kt.Contains(t, w.Keel("token", "create", "boss", "--role", "person", "--project", "shop").Stderr, "only a person")
	boss := regexp.MustCompile(`keel_\w+`).FindString(told(w.Person(nil, "token", "create", "boss", "--role", "person", "--project", "shop"), nil))
	bot := newToken(w, "bot", "supervise", "*")
	agrees := mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": policy.Approve}}, nil
	}}
	supervisor, reader := connectAs(w, url, bot, kt.Options{ClientOptions: agrees}), connectAs(w, url, newToken(w, "eye", "read", "shop"), kt.Options{})
	kt.Equal(t, "a reader may open a session", reader.Tools["open_session"] != nil, false)

	supervisor.Do("put_workflow", `{"name": "kept", "gates": ["plan"], "approver": "person"}`)
	r := supervisor.Await(supervisor.Open(tools.OpenIn{Workflow: "kept", Command: cast(w, planOf(part("a")))}), policy.Waiting)
	supervisor.Refused("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: policy.Approve}, "only a person")
	connectAs(w, url, boss, kt.Options{}).Answer(r, policy.Approve)
	reader.Await(r.Session, policy.Done)

	gate := w.Gate("long")
	id := supervisor.Open(job(w.Agent(`hold long; ` + putRight)))
	gate.Reached()
	ended := make(chan string)
	go func() {
		ended <- told(supervisor.CallTool(t.Context(), &mcp.CallToolParams{Name: "wait", Arguments: tools.WaitIn{Session: id, Timeout: new(3600.0)}}))
	}()
	kt.JSON[json.RawMessage](w, 0, "token", "revoke", "bot")
	kt.Equal(t, "a revoked token's wait got a report", strings.Contains(<-ended, id), false)
	gate.Open()

	trail := w.Keel("audit").Stdout
	kt.Contains(t, trail, "token revoke bot: done", "bot  open_session shop "+r.Session+": done", "bot  answer_decision "+r.Decision+": refused: only a person", "boss  answer_decision shop "+r.Session)
	kept := w.Keel("token", "list", "--json").Stdout + trail + w.Sh("cat "+w.Home+"/store/keel.db* 2>/dev/null | tr -cd '[:alnum:]_'")
	kt.Equal(t, "a token is stored", strings.Contains(kept, boss), false)
}

func TestReplicasServeOneClientInTurn(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Fleet()
	w.Env = append(w.Env, "KEEL_HTTP_PROXY=true", "KEEL_HTTP_URL=https://keel.example/mcp", "KEEL_CALL_TIME=1ms")
	kt.JSON[json.RawMessage](w, 0, "call", "put_project", `{"name": "shop", "fleet": true, "path": "`+w.Repo+`"}`)
	w.Machine("one")
	url, token := balanced(w, 2), newToken(w, "ci", "supervise", "shop")
	for _, version := range []string{kt.Stateless, kt.Stateful} {
		c := connectAs(w, url, token, kt.Options{Version: version})
		r := c.Await(c.Open(job(w.Agent(`outcome needs_user Why`, putRight))), policy.Waiting)
		c.Answer(r, "Go on")
		c.Await(r.Session, policy.Done)
		task := fieldOf(c.Do("preflight", `{}`), "task")
		for range 2 {
			kt.Contains(t, c.Do("wait", tools.WaitIn{Task: task}), `"result":{"status"`)
		}
	}
}

func TestBudgetsOfADayHoldAcrossSessions(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_CONFIG="+w.Write("prices.yaml", "prices: [{model: scripted, input: 1000000}]"))
	dollar := policy.Usage{InputTokens: 1}
	w.Model(policy.API, slices.Repeat([]modeltest.Step{modeltest.Shell("true").Using(dollar)}, 100)...)
	kt.JSON[json.RawMessage](w, 0, "call", "put_project", `{"name": "shop", "path": "`+w.Repo+`"}`)
	token := newToken(w, "ci", "supervise", "shop")
	kt.JSON[json.RawMessage](w, 0, "budget", "token/ci", "--daily", "6")
	kt.JSON[json.RawMessage](w, 0, "budget", "project/shop", "--monthly", "100")
	url, _ := w.ServeHTTP()
	c := connectAs(w, url, token, kt.Options{})
	in := tools.OpenIn{Goal: "Spend", Checks: []string{"true"}, Hold: true}
	held := []resources.Report{c.Await(c.Open(in), policy.Waiting), c.Await(c.Open(in), policy.Waiting), c.Await(c.Open(in), policy.Waiting)}
	for _, r := range held {
		c.Answer(r, policy.Continue)
	}
	spent := 0.0
	for _, r := range held {
		r = c.Await(r.Session, policy.Waiting)
		kt.Contains(t, r.Question.Question, "daily budget of token/ci is spent")
		spent += *r.CostUSD
	}
	// Each of the turns that run side by side may pass its share by one request.
	if spent < 6 || spent > 6+float64(len(held)) {
		t.Errorf("spent %v USD of 6", spent)
	}
	kt.Contains(t, c.Read("keel://budgets"), fmt.Sprintf(`"payer":"project/shop","monthly_usd":100,"spent_today_usd":%v,`, spent))
	c.Refused("open_session", in, "daily budget of token/ci")
	kt.Contains(t, w.Keel("budget", "token/ci", "--daily", "60").Stderr, "only a person")
	kt.Equal(t, "a person's exit", w.Person(nil, "budget", "token/ci", "--daily", "60").Code, 0)
	c.Open(in)
}

func TestAScheduleOpensOneSessionAtATime(t *testing.T) {
	w, c := start(t, wrongFile)
	kt.Contains(t, w.Keel("schedule", "add", "bad", "61 * * * *", "Fix it").Stderr, "is no schedule")
	kt.Contains(t, w.Keel("schedule", "add", "bad", "@daily", "Fix it", "--workflow", "quik").Stderr, "quick")
	gate := w.Gate("first")
	kt.JSON[json.RawMessage](w, 0, "schedule", "add", "nightly", "@every 1s", "Fix it", "--check", isRight, "--command", w.Agent(`hold first; `+putRight))
	w.ServeHTTP()
	w.ServeHTTP()
	gate.Reached()
	for changed := w.Store(); !strings.Contains(c.Read("keel://schedules"), "was still running"); {
		<-changed.Changed()
	}
	kt.JSON[json.RawMessage](w, 0, "schedule", "remove", "nightly")
	gate.Open()
	list := kt.Call[tools.StatusOut](c, "status", `{}`)
	kt.Equal(t, "sessions", list.Total, 1)
	c.Await(list.Sessions[0].Session, policy.Done)
}
