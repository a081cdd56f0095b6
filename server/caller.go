package server

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/invopop/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/engine"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

const (
	// statelessVersion is the first protocol version in which a server cannot call its client.
	statelessVersion = "2026-07-28"
	rootsTime        = 3 * time.Second
	elicitTime       = time.Hour
)

// supervision is what the supervisor's calls share.
type supervision struct {
	tasks tools.Tasks
	// offered holds the decisions that a person has been shown, so that none is shown twice.
	offered sync.Map
	makeKey sync.Once
	key     string
}

func (s *supervision) call(e *engine.Engine, request *mcp.CallToolRequest) tools.Call {
	return tools.Call{
		Engine: e, By: e.Caller.Actor(), Tasks: &s.tasks, FollowsTasks: followsTasks(request.ClientCapabilities()),
		Client: &caller{supervision: s, engine: e, request: request},
	}
}

// sign ties a client's response to the question that keel put. Over HTTP the key is the caller's token, which all replicas see.
func (c *caller) sign(decision string) string {
	c.makeKey.Do(func() { c.key = rand.Text() })
	key := c.key
	if extra := c.request.Extra; extra != nil && extra.Header != nil {
		key = extra.Header.Get("Authorization")
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(decision))
	return hex.EncodeToString(mac.Sum(nil))
}

// inputRequired ends a stateless call, which the client makes again with the responses.
type inputRequired struct {
	requests mcp.InputRequestMap
	state    string
}

func (*inputRequired) Error() string { return "the client has to provide input" }

// caller is the MCP client of one call.
type caller struct {
	*supervision
	engine   *engine.Engine
	request  *mcp.CallToolRequest
	progress float64
}

func (c *caller) stateless() bool { return c.request.ProtocolVersion() >= statelessVersion }

func (c *caller) Progress(ctx context.Context, session string, line resources.ThreadLine) {
	if token := c.request.Params.GetProgressToken(); token != nil {
		c.progress++
		// A client that has gone will cancel the call.
		_ = c.request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
			ProgressToken: token, Progress: c.progress, Message: session + ": " + policy.Headline(line.Text, 200),
		})
	}
}

func (c *caller) WantsProgress() bool { return c.request.Params.GetProgressToken() != nil }

//nolint:staticcheck // Roots are deprecated, and still how clients name their folder.
func (c *caller) Roots(ctx context.Context) (dirs []string, err error) {
	if can := c.request.ClientCapabilities(); can == nil || can.RootsV2 == nil || c.engine.Caller.Scoped() {
		return nil, nil
	}
	list, answered := c.request.Params.InputResponses["roots"].(*mcp.ListRootsResult)
	if !answered && c.stateless() {
		return nil, &inputRequired{requests: mcp.InputRequestMap{"roots": &mcp.ListRootsParams{}}}
	} else if !answered {
		ctx, cancel := context.WithTimeout(ctx, rootsTime)
		defer cancel()
		if list, err = c.request.Session.ListRoots(ctx, nil); err != nil {
			return nil, fmt.Errorf("the client did not list its roots (%w): pass project", err)
		}
	}
	for _, root := range list.Roots {
		if uri, err := url.Parse(root.URI); err == nil && uri.Scheme == "file" {
			dirs = append(dirs, uri.Path)
		}
	}
	return dirs, nil
}

func (c *caller) Ask(ctx context.Context, d policy.Decision) (*policy.Answer, error) {
	if !c.engine.Caller.ReachesPerson() {
		return nil, nil
	}
	params := c.request.Params
	if result, ok := params.InputResponses[d.ID].(*mcp.ElicitResult); ok && hmac.Equal([]byte(params.RequestState), []byte(c.sign(d.ID))) {
		return answerOf(d, result), nil
	}
	can := c.request.ClientCapabilities()
	if d.Kind == policy.DecideManual || can == nil || can.Elicitation == nil || can.Elicitation.Form == nil && can.Elicitation.URL != nil {
		return nil, nil
	}
	if _, shown := c.offered.LoadOrStore(d.ID, true); shown {
		return nil, nil
	}
	if c.stateless() {
		return nil, &inputRequired{mcp.InputRequestMap{d.ID: form(d)}, c.sign(d.ID)}
	}
	// The form closes if the decision is settled elsewhere. If it fails, the supervisor gets the decision instead.
	ctx, cancel := context.WithTimeout(ctx, elicitTime)
	defer cancel()
	go func() {
		c.engine.AwaitSettled(ctx, d.ID)
		cancel()
	}()
	result, err := c.request.Session.Elicit(ctx, form(d))
	if err != nil {
		return nil, nil
	}
	return answerOf(d, result), nil
}

func form(d policy.Decision) *mcp.ElicitParams {
	answer := &jsonschema.Schema{Type: "string", Title: "Answer"}
	schema := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), Required: []string{"answer"}}
	schema.Properties.Set("answer", answer)
	if d.Kind == policy.DecideInstall {
		answer.Enum = []any{policy.Approve, policy.Deny}
		return &mcp.ElicitParams{Mode: "form", RequestedSchema: schema, Message: d.Question}
	}
	if !d.FreeText() {
		for _, option := range d.Options {
			answer.Enum = append(answer.Enum, option)
		}
		schema.Properties.Set("note", &jsonschema.Schema{Type: "string", Title: "Note for the agent"})
	} else if len(d.Options) > 0 {
		answer.Description = "Suggested: " + strings.Join(d.Options, "; ")
	}
	return &mcp.ElicitParams{Mode: "form", RequestedSchema: schema, Message: fmt.Sprintf("keel session %s asks:\n%s", policy.SessionOf(d.ID), d.Question)}
}

func answerOf(d policy.Decision, result *mcp.ElicitResult) *policy.Answer {
	text, _ := result.Content["answer"].(string)
	note, _ := result.Content["note"].(string)
	if result.Action != "accept" || strings.TrimSpace(text) == "" || !d.FreeText() && !slices.Contains(d.Options, text) {
		return nil
	}
	return &policy.Answer{Decision: d.ID, Text: text, Note: note}
}
