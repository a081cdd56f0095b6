package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/creack/pty"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/policy/plan"
	"keel/tools"
	"keel/turn/modeltest"
)

// serveMap starts keel map, on a terminal for a person, and returns a function that gives its next link.
func serveMap(w *kt.World, by policy.Actor, args ...string) (nextLink func() string) {
	t, cmd := w.T, w.Command(append([]string{"map", "--json"}, args...)...)
	t.Helper()
	if by == policy.Person {
		keyboard, terminal, err := pty.Open()
		must(t, err)
		t.Cleanup(func() { _, _ = keyboard.Close(), terminal.Close() })
		cmd.Stdin, cmd.Stderr = terminal, terminal
	}
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		must(t, cmd.Wait())
	})
	links := json.NewDecoder(stdout)
	return func() string {
		var link struct {
			URL string
			As  policy.Actor
		}
		must(t, links.Decode(&link))
		kt.Equal(t, "who the map acts as", link.As, by)
		return link.URL
	}
}

const ordersRepo = `mkdir src; printf 'import { db } from "./db.js";\n\n// Returns the orders.\n' >src/orders.js
printf '#!/bin/sh\ngrep -q "$2" src/$1.js || { echo "src/$1.js: expected $2"; exit 1; }\n' >check; chmod +x check`

// shopTeam opens a planned session in which one node is done, one is being repaired after a consultation, and one asks. release lets the repair end.
func shopTeam(w *kt.World) (c *kt.Client, session string, release func()) {
	w.Configure("prices: [{model: scripted, input: 3, output: 15}]")
	w.Model(policy.API)
	c = w.Connect()
	write := func(file, code string, tokens int64) modeltest.Step {
		return modeltest.Shell(fmt.Sprintf("echo '%s' >>src/%s.js", code, file)).Using(policy.Usage{InputTokens: tokens, OutputTokens: tokens / 9})
	}
	finish := func(summary string) []modeltest.Step {
		return []modeltest.Step{modeltest.Call("finish", tools.FinishIn{Status: policy.OutcomeDone, Summary: summary}), modeltest.Say("Done.")}
	}
	held, _, release := modeltest.Hold(write("csv", `const quote = cell => JSON.stringify(cell);`, 21000))
	members := []string{"coder"}
	for handle, script := range map[string][]modeltest.Step{
		"ada": append([]modeltest.Step{write("orders", "export function* stream() { yield* db.orders(); }", 46000)}, finish("Orders are streamed in batches.")...),
		"kit": slices.Concat(
			[]modeltest.Step{modeltest.Call("consult", policy.Consult{Handle: "ivy", Question: "Which separator do the accountants expect?"}), modeltest.Say("I have asked.")},
			[]modeltest.Step{write("csv", "export const row = cells => cells.join();", 38000)}, finish("Rows are joined with commas."),
			[]modeltest.Step{modeltest.Shell("cat src/csv.js").Saying("A name with a comma splits its row, so each cell needs quoting."), held}, finish("Cells are quoted.")),
		"ivy": {modeltest.Say("Commas, as in RFC 4180.").Using(policy.Usage{InputTokens: 14000, OutputTokens: 600})},
		"max": slices.Concat(
			[]modeltest.Step{
				modeltest.Call("ask", tools.AskIn{Question: "Should the button export every order, or only those that the filter shows?", Options: []string{"Only the filtered", "Every order"}}).Using(policy.Usage{InputTokens: 19000, OutputTokens: 900}),
				modeltest.Say("I have asked."), write("button", "export const Button = filter => link(filter);", 12000),
			}, finish("The button keeps the filter.")),
		"sam": append([]modeltest.Step{write("route", "export const route = () => stream().map(row);", 27000)}, finish("The route streams.")...),
	} {
		a := modeltest.Start(w.T, script...).Agent()
		c.Do("put_agent", tools.AgentIn{Handle: handle, Endpoint: &a.Endpoint, Model: &a.Model, Key: &a.Key})
		members = append(members, handle)
	}
	w.T.Cleanup(release) // Before the models stop.
	c.Do("put_project", tools.ProjectIn{Name: "shop", Path: w.Repo, Agents: &members})
	c.Do("put_workflow", `{"name": "parallel", "gates": ["plan"], "approver": "person"}`)
	node := func(id, title, agent, want string, needs ...string) plan.Node {
		file := "src/" + id + ".js"
		return plan.Node{ID: id, Title: title, Role: agent, Needs: needs, Files: []string{file}, Verify: []string{"./check " + id + " " + want}, Contract: &plan.Contract{Out: []string{file}}}
	}
	session = c.Open(tools.OpenIn{Goal: "Export orders as CSV", Workflow: "parallel", Hold: true})
	c.Do("revise_plan", tools.ReviseIn{OfSession: of(session), Plan: planOf(
		node("orders", "Stream the orders", "ada", "stream"), node("csv", "Write rows as CSV", "kit", "quote", "orders"),
		node("button", "Add the button", "max", "filter", "orders"), node("route", "Serve /orders.csv", "sam", "route", "csv", "button"),
	)})
	return c, session, release
}

func TestTheMapFollowsASessionByKeyboard(t *testing.T) {
	t.Parallel()
	w := kt.New(t, ordersRepo)
	c, id, release := shopTeam(w)
	link := serveMap(w, policy.Person, id)()
	p := w.Browse(link)
	p.Do(chromedp.EmulateViewport(1320, 860))
	p.Shows(".decision", "Serve /orders.csv", "Only a person")
	p.Press(".decision summary", "The whole plan", kb.Enter)
	p.Shows(".decision .plan", "Make the parts", "src/route.js", "./check route route")
	p.Until(`$('.answers').getBoundingClientRect().bottom <= $('.decisions').getBoundingClientRect().bottom + 1`) // A long plan leaves the buttons in sight.
	p.Screenshot("plan")
	p.Press(".decision button", "approve", kb.Enter)
	p.Shows("[data-node=csv]", "running", "@kit", "cat src/csv.js", "each cell needs quoting", "1 finding")
	p.Shows("[data-node='csv.ask1']", "consultation", "@ivy", "done")
	p.Shows("[data-node=orders]", "done", "2 passed", "$0.2")
	p.Shows(".decision", "only those that the filter shows")
	p.Press("[data-node=orders]", "", kb.ArrowRight+kb.ArrowRight)
	p.Shows(".panel", "Which separator", "RFC 4180")
	p.Do(chromedp.KeyEvent(kb.ArrowLeft))
	p.Shows(".panel", "Write rows as CSV", "src/csv.js: expected quote", "each cell needs quoting", "csv.ask1")
	kt.Equal(t, "the edges", p.Eval(`$$('.edges path').length`), "7")
	p.Screenshot("graph")
	p.Press(".brand button", "Dark", kb.Enter)
	kt.Equal(t, "the dark ground", p.Eval(`getComputedStyle($('body')).backgroundColor`), "rgb(20, 23, 27)")
	p.Screenshot("graph-dark")

	// What is typed, and the focus, outlast the session's moving on.
	p.Press(".decision textarea", "", "Only ")
	release()
	p.Shows("[data-node=csv]", "done")
	p.Do(chromedp.KeyEvent("the 2 newest" + kb.Tab + kb.Enter))
	p.Shows("header", "done", "4 of 4 planned nodes")
	kt.Contains(t, c.Read("keel://sessions/"+id+"/thread?kind=answer"), `"by":"person"`, "Only the 2 newest")

	p.Do(chromedp.KeyEvent("2"))
	p.Shows(".thread li:last-child", "The session is done")
	p.Screenshot("thread-dark")
	p.Press("select[aria-label=Kind]", "", "F")
	p.Until(`$$('.thread li').length === 1`)
	p.Shows(".thread", "./check csv quote", "ended as failed")
	p.Press("select[aria-label=Agent]", "", "@sam")
	p.Shows(".view", "No event here fits")
	p.Press(".brand button", "Light", kb.Enter)
	p.Press("[role=tab]", "thread", kb.ArrowRight)
	p.Shows(".file", "src/orders.js", "+1", "4+export function* stream()")
	p.Screenshot("diff")
	p.Do(chromedp.KeyEvent(kb.ArrowRight))
	p.Shows(".turns tbody tr", "orders", "@ada", "$0.2")
	kt.Equal(t, "the turns", p.Eval(`$$('.bar').length`), fmt.Sprint(c.Status(id).Turns))
	p.Screenshot("timeline")

	c.Do("run_board", saving("greet", `{"note": "Greets <i>anyone</i>.", "fields": [{"key": "who", "label": "Name", "required": true}, {"key": "loud", "kind": "boolean"},
		{"key": "how", "kind": "choice", "options": ["hello", "goodbye"], "default": "hello"}], "actions": [{"label": "Greet", "steps": [{"command": "echo", "args": ["{{how}}", "{{who}}", "{{loud}}"]}]}]}`))
	p.Press("nav button", "boards", kb.Enter)
	p.Press(".board input", "", "<b>Ann</b>"+kb.Tab+" "+kb.Tab+"g"+kb.Tab+kb.Enter)
	p.Shows(".board", "Greets <i>anyone</i>.", "Greet succeeded", "goodbye <b>Ann</b> true")
	p.Screenshot("board")
	c.Do("run_board", saving("greet", `{"actions": [{"label": "Greet", "steps": [{"command": "false"}]}]}`))
	p.Do(chromedp.KeyEvent(kb.Enter))
	p.Shows(".board [role=alert]", "version")

	p.Do(chromedp.Reload())
	p.Shows(".board", "Version 2")
	origin, _, _ := strings.Cut(link, "/#")
	for _, request := range p.Requests() {
		if !slices.Contains([]string{"/", "/enter", "/mcp", "data:,"}, strings.TrimPrefix(request, origin)) {
			t.Errorf("the page asked for %s", request)
		}
	}
	kt.Equal(t, "a key in the address", p.Eval(`location.href.includes('key=')`), "false")
}

func TestTheMapHasOnlyItsCallersRights(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Do("put_workflow", `{"name": "guarded", "gates": ["plan"], "approver": "person"}`)
	id := c.Open(tools.OpenIn{Workflow: "guarded", Command: cast(w, planOf(part("a")))})
	approve := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "answer_decision", "arguments": {"decision": %q, "answer": "approve"},
		"_meta": {"io.modelcontextprotocol/protocolVersion": %q, "io.modelcontextprotocol/clientCapabilities": {}}}}`, c.Await(id, policy.Waiting).Decision, kt.Stateless)
	post := func(link, path, token, origin string) string {
		base, _, _ := strings.Cut(link, "/#")
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, base+path, strings.NewReader(approve))
		must(t, err)
		request.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Origin": {origin},
			"Mcp-Protocol-Version": {kt.Stateless}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"answer_decision"},
		}
		response, err := kt.Bearer(token).RoundTrip(request)
		must(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	keyOf := func(link string) string {
		fragment, _ := url.ParseQuery(link[strings.Index(link, "#")+1:])
		return fragment.Get("key")
	}
	enter := func(link string) string {
		return kt.Decode[struct{ Token string }](t, post(link, "/enter", keyOf(link), "")).Token
	}

	nextLink := serveMap(w, policy.Supervisor)
	link := nextLink()
	kt.Contains(t, post(link, "/enter", keyOf(link), "http://localhost:1"), "origin may not")
	kt.Contains(t, post(link, "/mcp", keyOf(link), ""), "Bearer TOKEN")
	token := enter(link)
	kt.Contains(t, post(link, "/enter", keyOf(link), ""), "works once")
	kt.Contains(t, post(link, "/mcp", token, "http://localhost:1"), "origin may not")
	kt.Contains(t, post(link, "/mcp", enter(nextLink()), ""), "only a person may")

	link = serveMap(w, policy.Person, "--read-only")()
	kt.Contains(t, post(link, "/mcp", token, ""), "Bearer TOKEN")
	kt.Contains(t, post(link, "/mcp", enter(link), ""), "unknown tool")
	kt.Equal(t, "the session", c.Status(id).State, policy.Waiting)
	kt.Contains(t, w.Keel("map", "nosuch").Stderr, "nosuch")
}
