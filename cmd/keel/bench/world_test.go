package bench

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/app/vercel/verceltest"
	"keel/engine/workspace/github/githubtest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/policy/plan"
	"keel/resources"
	"keel/store"
	"keel/tools"
	"keel/turn/modeltest"
)

// What the usual world holds.
const (
	usualFiles    = 1000
	usualCommits  = 100
	usualRecords  = 200
	usualTasks    = 50
	usualSessions = 50
	usualNodes    = 50
	// usualTurns and usualEvents are those of its longest session.
	usualTurns  = 10
	usualEvents = 1000
	// usualItems is for each kind of thing in the catalog, and for requirements, secrets, tokens, budgets,
	// schedules, failures, waiting decisions, pull requests and ADRs.
	usualItems = 20
)

// world is one user's machine after some use, with a client on each interface.
type world struct {
	*kt.World
	*kt.Client
	b            *testing.B
	scale        int
	http, scoped *kt.Client
	hub          *githubtest.Server
	model        *modeltest.Model
	// values are what the calls' placeholders stand for. n counts the calls, and answer is the latest one's.
	values map[string]string
	calls  int
	answer string
}

var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{\w+\}`) })

func (w *world) fill(text string) string {
	return placeholder().ReplaceAllStringFunc(text, func(name string) string { return w.values[strings.Trim(name, "{}")] })
}

// do calls a tool untimed, and keeps the answer.
func (w *world) do(tool, arguments string) {
	answer, err := plainly(w.http, tool, w.fill(arguments))
	must(w.b, err)
	w.answer = answer
}

// keel runs a command untimed, and keeps its output.
func (w *world) keel(line string) { w.answer = w.Run(kt.Binary(w.b), strings.Fields(w.fill(line))...) }

// field finds a string in the latest answer.
func (w *world) field(name string) string {
	return fieldOf(w.b, w.answer, name)
}

func newWorld(b *testing.B, scale int) *world {
	w := &world{World: kt.New(b, ""), b: b, scale: scale, hub: githubtest.New(b), model: modeltest.Start(b)}
	w.values = map[string]string{
		"dir": w.Dir, "repo": w.Repo, "file": subject, "project": "shop", "agent": "agent-0", "skill": "skill-0", "workflow": "workflow-0",
		"script": "script-0", "board": "board-0", "version": "1", "group": "01-work", "task": "00-task", "turn": "2", "node": "n1",
	}
	w.standIns()
	w.growRepository()
	w.Client = w.Connect()
	url, owner := w.ServeHTTP()
	w.http = w.ConnectToURL(url, owner, kt.Options{})
	w.growCatalog()
	w.growSessions()
	w.keel("token create reader --project shop --project project-0 --json")
	w.scoped = w.ConnectToURL(url, w.field("token"), kt.Options{})
	w.Sh("echo // edited >>" + subject)
	return w
}

// standIns keeps every call on this machine, and away from its own agent CLIs.
func (w *world) standIns() {
	w.ServeNPM()
	for _, cli := range []string{"claude", "codex", "gemini", "copilot", "opencode"} {
		w.Write("bin/"+cli, "#!/bin/sh\necho 1.2.3")
	}
	w.Env = append(w.Env, "KEEL_LIMITS_TURNS=1000000", "KEEL_CALL_TIME=10m", "TMPDIR="+gittest.Dir(w.b),
		"KEEL_GITHUB_API_URL="+w.hub.URL, "GH_TOKEN="+githubtest.Token,
		"KEEL_APPS_VERCEL_URL="+verceltest.Start(w.b).URL, "VERCEL_TOKEN="+verceltest.Token, "KEEL_APPS_DEPLOYS_PER_MONTH=1000",
		"KEEL_OPENAI_BASE_URL="+w.model.URL+"/v1", "OPENAI_API_KEY="+modeltest.Key, "KEEL_MINER_MODEL=small")
	w.Configure("prices: [{model: small, input: 1, output: 1}]")
	w.b.Cleanup(w.StopWorkers) // A worker ends its browser last.
}

func (w *world) growCatalog() {
	db, prose := w.Store(), strings.Repeat("Do the next step with care. ", 40)
	for i := range usualItems * w.scale {
		w.values["i"], w.values["path"] = fmt.Sprint(i), gittest.New(w.b, "touch file")
		w.do("put_guidance", `{"name": "skill-{i}", "kind": "skill", "description": "When to use it.", "text": "`+prose+`"}`)
		w.do("put_extension", `{"name": "script-{i}", "kind": "script", "description": "Greets.", "code": "echo hello", "secrets": ["KEY_{i}"]}`)
		w.do("put_agent", `{"handle": "agent-{i}", "role": "helper", "prompt": "`+prose+`", "guidance": ["skill-{i}"]}`)
		w.do("put_workflow", `{"name": "workflow-{i}", "description": "When to use it.", "checks": ["true"]}`)
		w.do("put_project", `{"name": "project-{i}", "path": "{path}", "agents": ["agent-{i}"], "workflow": "workflow-{i}"}`)
		w.do("run_board", `{"board": "board-{i}", "spec": {"actions": [{"label": "Ping", "steps": [{"command": "echo", "args": ["pong"]}]}]}}`)
		if i == 0 {
			w.do("put_project", `{"name": "shop", "path": "{repo}"}`)
		}
		w.do("update_requirement", `{"action": "open", "side": "origin", "origin": "shop", "target": "project-{i}", "title": "Page the list"}`)
		if i == 0 {
			w.values["requirement"] = w.field("requirement")
		}
		w.keel("token create token-{i} --project project-{i}")
		w.keel("budget project/project-{i} --daily 1000")
		w.keel("schedule add schedule-{i} @yearly Tidy --project project-{i} --command true")
		w.values["failure"] = fmt.Sprintf("%08x", i)
		now := time.Now().UnixMicro()
		must(w.b, db.LogFailure(w.b.Context(), store.Failure{ID: w.values["failure"], Origin: "a job", Message: []byte("it broke"), Stack: []byte(prose), Times: 1, Began: now, Latest: now}))
		w.do("open_session", `{"goal": "Held", "project": "project-{i}", "hold": true, "command": "true"}`)
		w.addPullRequest()
	}
	w.keel("ingest")
	w.keel("ci {dir}/reports")
	w.do("export_package", `{"uri": "keel://agents/agent-0", "path": "{dir}/agent.zip"}`)
	w.keel("catalog export {dir}/catalog")
}

func (w *world) addPullRequest() {
	w.calls++
	w.hub.Put(githubtest.Thread{Number: w.calls, Title: "Use cents", Author: "author", Reviewer: "careful", Comments: []string{"Floats lose cents"}, Files: []string{fileName(w.calls % usualFiles)}})
}

// growSessions leaves the ids of these sessions in values: short and long, which are done; planned, which has a large
// graph; drafted, whose plan waits; asking, whose agent only ever asks; manual; and chat.
func (w *world) growSessions() {
	c := w.Client
	w.values["short"], w.values["long"] = runTurns(c, 2), runTurns(c, usualTurns*w.scale)
	copySession(w.b, w.Store(), w.values["short"], usualSessions*w.scale)
	w.AddSteps(w.values["long"], "implement", usualEvents*w.scale)
	w.values["planned"] = w.LargeSession(c, usualNodes*w.scale, 0)
	w.values["drafted"] = c.Drafted(kt.Parts(usualNodes*w.scale), "true").Session
	w.values["plan"] = encoded(kt.Parts(usualNodes * w.scale).Nodes)
	w.values["asking"] = c.Await(c.Open(tools.OpenIn{Command: declaring("needs_user")}), policy.Waiting).Session
	w.values["manual"] = c.Await(c.Open(tools.OpenIn{Provider: "manual"}), policy.Waiting).Session
	w.values["chat"] = c.Await(c.Open(chat()), policy.Done).Session

	w.values["finishing"] = declaring("done")
	w.values["quoted"] = encoded(declaring("needs_user"))
	w.values["foreseeing"] = w.Agent(declares(policy.Outcome{Risks: slices.Repeat([]plan.Risk{{Cause: "Haste", Countermeasure: "Slow down"}}, 3)}))
	pass := policy.Vote{Pass: true}
	w.values["keeping"] = w.Agent(declares(policy.Outcome{Verdict: policy.Keep, Summary: "Sound", Checks: &policy.Votes{Accurate: pass, Current: pass, References: pass}}))
	w.do("read", `{"uri": "keel://sessions/{short}/evidence"}`)
	w.values["log"] = regexp.MustCompile(`/logs/([^"]+)`).FindStringSubmatch(w.answer)[1]
}

func encoded(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// scopedReads reports whether a token for some projects is offered a resource.
func (w *world) scopedReads(uri string) bool {
	shelf := func(uri string) string { return strings.Split(uri, "/")[2] }
	return slices.ContainsFunc(resources.For(policy.Caller{Role: policy.RoleRead, Projects: []string{"shop"}}), func(r resources.Resource) bool { return shelf(r.URI) == shelf(uri) })
}

func declares(o policy.Outcome) string {
	o.Status = policy.OutcomeDone
	return "declare '" + encoded(o) + "'"
}
