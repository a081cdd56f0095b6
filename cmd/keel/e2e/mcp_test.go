package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// eachProtocol runs a test on both transports, in both generations of the protocol.
func eachProtocol(t *testing.T, test func(t *testing.T, w *kt.World, o kt.Options)) {
	t.Parallel()
	for _, transport := range []string{"stdio", "http"} {
		for _, version := range []string{kt.Stateless, kt.Stateful} {
			t.Run(transport+"/"+version, func(t *testing.T) {
				t.Parallel()
				test(t, kt.New(t, wrongFile), kt.Options{HTTP: transport == "http", Version: version})
			})
		}
	}
}

const askWhich = `outcome needs_user "Which word?"`

func TestEveryVersionRunsAJob(t *testing.T) {
	t.Parallel()
	for _, version := range []string{kt.Stateless, kt.Stateful, "2025-06-18", "2025-03-26", "2024-11-05"} {
		w := kt.New(t, wrongFile)
		for _, overHTTP := range []bool{false, true} {
			c := w.ConnectWith(kt.Options{HTTP: overHTTP, Version: version})
			kt.Equal(t, "the version", c.InitializeResult().ProtocolVersion, version)
			kt.Contains(t, c.InitializeResult().Instructions, "open_session")
			c.Await(c.Open(job(w.Agent(putRight))), policy.Done)
		}
	}
}

func TestWaitShowsProgressAndCanBeCancelled(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		notes := make(chan *mcp.ProgressNotificationParams, 1000)
		o.ProgressNotificationHandler = func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { notes <- r.Params }
		c, gate := w.ConnectWith(o), w.Gate("work")
		id := c.Open(job(w.Agent(`hold work; `+putRight, putRight)))
		gate.Reached()

		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			params := &mcp.CallToolParams{Name: "wait", Arguments: tools.WaitIn{Session: id, Timeout: new(3600.0)}}
			params.SetProgressToken("mine")
			_, err := c.CallTool(ctx, params)
			ended <- err
		}()
		// Only what happens after the wait has begun is progress.
		for len(notes) < 2 {
			c.Send(id, "NEWS")
			c.Do("wait", tools.WaitIn{Session: id, Timeout: new(0.05)})
		}
		first, second := <-notes, <-notes
		kt.Equal(t, "the token", first.ProgressToken, "mine")
		kt.Equal(t, "progress grows", second.Progress > first.Progress, true)
		kt.Contains(t, first.Message, id, "NEWS")

		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the cancelled wait ended with %v", err)
		}
		kt.Equal(t, "the session", c.Status(id).State, policy.Running)
		gate.Open()
		c.Await(id, policy.Done)
	})
}

func TestResourcesTemplatesAndCompletion(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		c := w.ConnectWith(o)
		id := c.Open(job(w.Agent(putRight)))
		c.Await(id, policy.Done)
		read := func(uri string) *mcp.ResourceContents {
			result, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
			if err != nil {
				t.Fatal(uri, err)
			}
			return result.Contents[0]
		}
		for resource, err := range c.Resources(t.Context(), nil) {
			must(t, err)
			kt.Equal(t, "the type of "+resource.URI, read(resource.URI).MIMEType, resource.MIMEType)
		}
		var templates []string
		for template, err := range c.ResourceTemplates(t.Context(), nil) {
			must(t, err)
			templates = append(templates, template.URITemplate)
		}
		const turn = "keel://sessions/{session}/turns/{turn}{?cursor}"
		kt.Contains(t, strings.Join(templates, " "), turn)

		complete := func(name, value string, known map[string]string) string {
			result, err := c.Complete(t.Context(), &mcp.CompleteParams{
				Ref: &mcp.CompleteReference{Type: "ref/resource", URI: turn}, Argument: mcp.CompleteParamsArgument{Name: name, Value: value},
				Context: &mcp.CompleteContext{Arguments: known},
			})
			must(t, err)
			return strings.Join(result.Completion.Values, " ")
		}
		kt.Equal(t, "sessions", complete("session", id[:2], nil), id)
		kt.Equal(t, "other sessions", complete("session", "0", nil), "")
		kt.Equal(t, "turns", complete("turn", "", map[string]string{"session": id}), "1")
		kt.Contains(t, read("keel://sessions/"+id+"/turns/1").Text, "Do the job")
		kt.Contains(t, read("keel://sessions/"+id+"/diff").Text, "+right")
		for _, uri := range []string{"keel://sessions/missing", "keel://nothing", "keel://sessions/" + id + "/logs/..%2F..%2F..%2Fhttp-token"} {
			if result, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri}); err == nil {
				t.Errorf("%s reads as %+v", uri, result.Contents[0])
			}
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSubscriptionsFollowOtherProcesses(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		updates := make(chan string, 1000)
		o.ResourceUpdatedHandler = func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI }
		watcher, other := w.ConnectWith(o), w.Connect()
		id := other.Open(job(w.Agent(askWhich, putRight)))
		asked := other.Await(id, policy.Waiting)
		session, agent := "keel://sessions/"+id, "keel://agents/later"
		for _, uri := range []string{"keel://workflows", session, agent} {
			must(t, watcher.Subscribe(t.Context(), &mcp.SubscribeParams{URI: uri}))
		}
		// A stateless client does not wait for its subscription to stand.
		for n := 0; len(updates) == 0; n++ {
			other.Do("put_agent", fmt.Sprintf(`{"handle": "later", "prompt": "Version %d"}`, n))
		}
		other.Answer(asked, "right")
		for seen := false; !seen; {
			switch uri := <-updates; uri {
			case session:
				seen = watcher.Status(id).State == policy.Done
			case agent:
			default:
				t.Fatalf("%s did not change", uri)
			}
		}
	})
}

func TestPrompts(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		c := w.ConnectWith(o)
		var names []string
		for prompt, err := range c.Prompts(t.Context(), nil) {
			must(t, err)
			names = append(names, prompt.Name)
			given := map[string]string{}
			for _, argument := range prompt.Arguments {
				given[argument.Name] = "MY-" + argument.Name
				if _, err := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: prompt.Name}); argument.Required {
					kt.Contains(t, fmt.Sprint(err), argument.Name+" is missing")
				}
			}
			result, err := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: prompt.Name, Arguments: given})
			must(t, err)
			kt.Contains(t, result.Messages[0].Content.(*mcp.TextContent).Text, slices.Collect(maps.Values(given))...)
		}
		kt.Equal(t, "the prompts", strings.Join(names, " "), "build_feature fix_bug review supervise")
	})
}

func TestTheClientsRootIsTheDefaultProject(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		root := w.Dir + "/my répo #1"
		w.Sh("git clone -q . '" + root + "'")
		o.Roots = []string{gittest.Dir(t), w.Dir + "/my%20r%C3%A9po%20%231"}
		c := w.ConnectWith(o)
		r := c.Await(c.Open(job(w.Agent(putRight))), policy.Done)
		kt.Equal(t, "the root's branch", gittest.Sh(t, root, "git show "+r.Branch+":answer"), "right")
		kt.Equal(t, "the working directory's branches", w.Sh("git branch --list "+r.Branch), "")
	})
}

func TestElicitation(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		var forms atomic.Int32
		o.ElicitationHandler = func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			forms.Add(1)
			result := &mcp.ElicitResult{Action: "decline"}
			switch {
			case strings.Contains(r.Params.Message, "Which word?"):
				return result, json.Unmarshal([]byte(`{"action": "accept", "content": {"answer": "THE-WORD"}}`), result)
			case strings.Contains(r.Params.Message, "Raise the limit"):
				return result, json.Unmarshal([]byte(`{"action": "accept", "content": {"answer": "continue"}}`), result)
			}
			return result, nil
		}
		w.Env = append(w.Env, "KEEL_LIMITS_TURNS=2") // Only a person may pass it.
		c := w.ConnectWith(o)
		id := c.Open(job(w.Agent(askWhich, `outcome needs_user "Are you sure?"`, putRight)))

		declined := c.Await(id, policy.Waiting)
		kt.Equal(t, "the question left to the supervisor", declined.Question.Question, "Are you sure?")
		c.Await(id, policy.Waiting)
		kt.Equal(t, "forms shown", forms.Load(), 2)
		c.Answer(declined, "SURE")
		c.Await(id, policy.Done)

		kt.Contains(t, c.Turn(id, 2).Prompt, "THE-WORD")
		kt.Contains(t, c.Thread(id), "person: "+id+"-1: THE-WORD", "supervisor: "+id+"-2: SURE", "person: "+id+"-3: continue")
	})
}

func TestAResponseToNoFormIsIgnored(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(askWhich, putRight)))
	asked := c.Await(id, policy.Waiting)
	var accepted mcp.ElicitResult
	must(t, json.Unmarshal([]byte(`{"action": "accept", "content": {"answer": "FORGED"}}`), &accepted))
	for _, state := range []string{"", asked.Decision, strings.Repeat("0", 64)} {
		result, err := c.CallTool(t.Context(), &mcp.CallToolParams{
			Name: "wait", Arguments: tools.WaitIn{Session: id}, RequestState: state, InputResponses: mcp.InputResponseMap{asked.Decision: &accepted},
		})
		must(t, err)
		kt.Equal(t, "the state", kt.Decode[resources.Report](t, result.Content[0].(*mcp.TextContent).Text).State, policy.Waiting)
	}
	kt.Equal(t, "the thread has the answer", strings.Contains(c.Thread(id), "FORGED"), false)
}

func TestAFormClosesWhenItsDecisionIsAnsweredElsewhere(t *testing.T) {
	w, other := start(t, wrongFile)
	o := kt.Options{Version: kt.Stateful}
	o.ElicitationHandler = func(ctx context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		session := strings.Fields(r.Params.Message)[2]
		other.Answer(other.Status(session), "right")
		<-ctx.Done()
		return nil, ctx.Err()
	}
	c := w.ConnectWith(o)
	c.Await(c.Open(job(w.Agent(askWhich, putRight))), policy.Done)
}

func TestToolsetsAndReadOnlyNarrowTheTools(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		for flags, want := range map[string]struct{ offered, withheld string }{
			"--toolsets catalog":              {"put_agent", "open_session"},
			"--read-only":                     {"status", "put_agent"},
			"--toolsets sessions --read-only": {"wait", "cancel"},
		} {
			o.Args = strings.Fields(flags)
			c := w.ConnectWith(o)
			kt.Equal(t, flags+" offers "+want.offered, c.Tools[want.offered] != nil, true)
			kt.Equal(t, flags+" offers "+want.withheld, c.Tools[want.withheld] != nil, false)
			_, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: want.withheld})
			kt.Contains(t, fmt.Sprint(err), "unknown tool")
			for name, tool := range c.Tools {
				if strings.Contains(flags, "read-only") && !tool.Annotations.ReadOnlyHint {
					t.Errorf("%s offers %s", flags, name)
				}
			}
		}
		kt.Contains(t, w.Keel("serve", "--toolsets", "sesions").Stderr, `"sesions"`, "sessions")
	})
}

// Field fault 19.
func TestArgumentsThatComeAsStrings(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *kt.World, o kt.Options) {
		c := w.ConnectWith(o)
		r := kt.Call[resources.Report](c, "open_session", fmt.Sprintf(
			`{"goal": "[\"a\"]", "command": %q, "checks": "[\"true\", \"test -f answer\"]", "budget_usd": "2.5"}`, w.Agent(putRight)))
		kt.Equal(t, "what was understood", fmt.Sprint(r.Goal, r.Checks, r.BudgetUSD), `["a"][true test -f answer] 2.5`)
		c.Await(r.Session, policy.Done)
		c.Refused("open_session", `{"goal": "x", "checks": "go test"}`, "checks must be a list")
		c.Refused("open_session", `{"goal": "x", "check": []}`, `"check"`, "checks")
	})
}
