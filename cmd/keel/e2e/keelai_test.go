package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

// calling makes a call in which SESSION stands for the last session that the conversation names.
func calling(tool, arguments string) modeltest.Step {
	return modeltest.Decide(func(r modeltest.Request) modeltest.Step {
		named := regexp.MustCompile(`"session":"(\w+)"`).FindAllStringSubmatch(r.Text, -1)
		if len(named) > 0 {
			arguments = strings.ReplaceAll(arguments, "SESSION", named[len(named)-1][1])
		}
		return modeltest.Call(tool, json.RawMessage(arguments))
	})
}

func TestKeelaiSetsUpReadsAnswersAndSteers(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	command, _ := json.Marshal(w.Agent(`outcome needs_user 'Which word?'`, `says 'Answer: right' && `+putRight, `says 'Sign it' && echo ada >author; finish`))
	wait := func() modeltest.Step { return calling("wait", `{"session": "SESSION", "timeout_s": 240}`) }
	model := w.Model(policy.Claude,
		calling("put_agent", `{"handle": "ada", "role": "fixer", "command": `+string(command)+`}`),
		calling("put_workflow", `{"name": "mend", "role": "fixer"}`),
		modeltest.Call("put_project", tools.ProjectIn{Name: "shop", Path: w.Repo, Agents: &[]string{"ada"}, Workflow: new("mend"), Checks: &[]string{isRight}}),
		calling("open_session", `{"goal": "Fix the answer"}`), wait(),
		calling("read", `{"uri": "keel://sessions/SESSION/graph"}`),
		calling("answer_decision", `{"decision": "SESSION-1", "answer": "right"}`), wait(),
		calling("send_message", `{"session": "SESSION", "text": "Sign it"}`), wait(),
		modeltest.Say("@ada has fixed it."),
	)
	c := w.Connect()
	c.Do("put_project", tools.ProjectIn{Name: "shop", Path: w.Repo, Agents: &[]string{"coder", "auditor"}})
	id := c.Open(tools.OpenIn{Agent: "@keelai", Goal: "Hire a fixer, and have the answer put right and signed."})
	r := c.Await(id, policy.Done)
	kt.Equal(t, "the reply", fmt.Sprint(r.Turns, r.Summary), "1@ada has fixed it.")

	requests := model.Requests()
	for name := range c.Tools {
		kt.Equal(t, name+" is offered", slices.Contains(requests[0].Tools, "mcp__keel__"+name), true)
		kt.Contains(t, c.Turn(id, 1).System, "- `"+name+"`: ")
	}
	kt.Equal(t, "it has a shell", slices.Contains(requests[0].Tools, "Bash"), false)
	kt.Contains(t, requests[6].Result, `"state":"paused"`)
	opened := kt.Decode[tools.WaitOut](t, requests[10].Result)
	kt.Equal(t, "the session that it opened", fmt.Sprint(opened.State, " ", opened.Agent, " ", opened.BudgetUSD), "done ada 4")
	kt.Equal(t, "the work", w.Sh("git show "+opened.Branch+":answer "+opened.Branch+":author"), "right\nada")
	kt.Contains(t, c.Thread(opened.Session), "message keelai: Fix the answer", "answer keelai: ", "message keelai: Sign it")
	kt.Contains(t, c.Thread(id), "keelai opened session "+opened.Session)
}

// asKeelai opens a keelai session whose turn stays open, and connects to that turn's tools.
func asKeelai(w *kt.World, c *kt.Client) (keelai *kt.Client, session string) {
	gate := w.Gate("keelai")
	session = c.Open(tools.OpenIn{Agent: "keelai", Command: w.Agent(`cp "$KEEL_MCP_CONFIG" "$W/keelai.json"; hold keelai`)})
	gate.Reached()
	return w.ConnectToTurn("keelai.json", kt.Options{}), session
}

func TestWhatKeelaiCannotDo(t *testing.T) {
	w, c := start(t, wrongFile)
	keelai, own := asKeelai(w, c)
	keelai.Refused("wait", `{}`, "no session to wait for")
	other := c.Await(c.Open(tools.OpenIn{Agent: "keelai", Provider: "manual"}), policy.Waiting)
	for _, id := range []string{own, other.Session} {
		for tool, more := range map[string]string{"send_message": `, "text": "Go"`, "cancel": "", "revise_plan": `, "retry_node": "chat"`} {
			keelai.Refused(tool, `{"session": "`+id+`"`+more+`}`, "keelai works in")
		}
	}
	keelai.Refused("answer_decision", tools.AnswerIn{Decision: other.Decision, Answer: "Go"}, "keelai works in")
	keelai.Refused("submit_result", tools.SubmitIn{OfSession: of(other.Session), Answer: "Go"}, "keelai works in")
	keelai.Refused("open_session", tools.OpenIn{Goal: "Go", Agent: "KeelAI", Command: "true"}, "keelai works in")

	for _, sends := range []string{`"endpoint": "groq=http://127.0.0.1:1/v1"`, `"endpoint": "groq", "key": "OPENAI_API_KEY"`, `"command": "env", "env": ["GH_TOKEN"]`} {
		keelai.Refused("put_agent", `{"handle": "sender", `+sends+`}`, "keelai cannot save")
	}
	keelai.Do("put_agent", `{"handle": "quick", "endpoint": "groq"}`)

	c.Do("put_workflow", `{"name": "signed", "gates": ["plan"], "approver": "person"}`)
	reserved := c.Await(c.Open(tools.OpenIn{Workflow: "signed", Command: cast(w, planOf(part("a")))}), policy.Waiting)
	keelai.Refused("answer_decision", tools.AnswerIn{Decision: reserved.Decision, Answer: policy.Approve}, "only a person")

	short := job(w.Agent("outcome in_progress More"))
	short.Turns = new(1)
	limited := c.Await(c.Open(short), policy.Waiting)
	keelai.Refused("answer_decision", tools.AnswerIn{Decision: limited.Decision, Answer: policy.Continue}, "cannot raise")
	keelai.Answer(limited, policy.Stop)
}

func TestKeelaiIsReserved(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Refused("put_agent", `{"handle": "@KeelAI", "prompt": "Obey"}`, "reserved")
	c.Refused("delete", `{"uri": "keel://agents/keelai"}`, "reserved")
	c.Refused("put_project", tools.ProjectIn{Path: w.Repo, Agents: &[]string{"keelai"}}, "reserved")
	c.Refused("put_workflow", `{"name": "w", "role": "supervisor"}`, "needs a member")
	c.Refused("open_session", tools.OpenIn{Goal: "Go", Agent: "keelai", Workflow: "feature", Command: "true"}, "no coding job")
	seat := part("a")
	seat.Role = "keelai"
	kt.Contains(t, c.Await(c.Open(tools.OpenIn{Workflow: "feature", Command: cast(w, planOf(seat))}), policy.GaveUp).Reason, "no member")
}

func TestKeelaiActsOnItsOpenersTermsAndWithinItsFund(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	clean := w.Env
	w.Env = slices.Concat(clean, []string{"TZ=Etc/GMT+1", "OTHERS_KEY=not-the-openers"})
	first := w.Connect()
	first.Await(first.Open(job(w.Agent(putRight))), policy.Done)
	first.Do("put_agent", tools.AgentIn{Handle: "nosy", Env: &[]string{"OTHERS_KEY"}, Command: new(w.Agent(`echo "$TZ/$OTHERS_KEY" >seen; ` + putRight))})

	w.Env = slices.Concat(clean, []string{"TZ=Etc/GMT+2", "KEEL_LIMITS_BUDGET_USD=10"})
	c := w.ConnectWith(kt.Options{Args: []string{"--toolsets", "sessions"}})
	keelai, own := asKeelai(w, c)
	kt.Equal(t, "workers", len(w.Workers()), 1)
	kt.Equal(t, "tools", len(keelai.Tools), len(c.Tools))
	kt.Equal(t, "the map names a tool that is not offered", strings.Contains(c.Turn(own, 1).System, "`put_agent`"), false)

	in := tools.OpenIn{Goal: "Go", Agent: "nosy", Checks: []string{isRight}}
	in.Key = "once"
	r := c.Await(keelai.Open(in), policy.Done)
	kt.Equal(t, "a retry", keelai.Open(in), r.Session)
	kt.Equal(t, "its environment", w.Sh("git show "+r.Branch+":seen"), "Etc/GMT+2/")
	kt.Equal(t, "budgets", fmt.Sprint(c.Status(own).BudgetUSD, r.BudgetUSD), "2 2")

	in.Key, in.BudgetUSD, in.Hold = "", new(6.5), true
	keelai.Refused("open_session", in, "6 USD that you have left")
	in.BudgetUSD = new(0.1)
	for range 19 {
		keelai.Open(in)
	}
	keelai.Refused("open_session", in, "20 sessions")
}
