// Package resources shows everything that keel stores as keel:// resources.
//
// It only reads and renders. Each answer fits a budget of bytes, and gives a
// cursor when there is more.
package resources

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"keel/config/spelling"
	"keel/engine"
	"keel/policy"
	"keel/policy/board"
	"keel/store"
)

// The media types of resources.
const (
	JSON     = "application/json"
	Markdown = "text/markdown"
	Text     = "text/plain"
	Patch    = "text/x-diff"
	Mermaid  = "text/vnd.mermaid"
)

// Resource is one resource, or with variables in its URI a family of them.
type Resource struct {
	URI, Name, MIME, Description string
	read                         func(context.Context, request) (Page, error)
}

// request is one read of a resource.
type request struct {
	*engine.Engine
	Query
	variables  map[string]string
	parameters url.Values
	// session is set for the resources of one session.
	session policy.Session
}

// Template is the resource's URI template, with its query parameters.
func (r Resource) Template() string {
	if r.Name == "thread" {
		return r.URI + "{?cursor,before,node,kind,agent}"
	}
	return r.URI + "{?cursor}"
}

// All lists the resources.
func All() []Resource {
	return append([]Resource{
		{"keel://sessions", "sessions", JSON, "Sessions, newest first.", readSessions},
		{"keel://decisions", "decisions", JSON, "The decisions that wait for an answer.", readDecisions},
		{"keel://costs", "costs", JSON, "Cost and latency by agent and by session.", readCosts},
		{"keel://workers", "workers", JSON, "The workers, and what each is running.", readWorkers},
		{"keel://agents", "agents", JSON, "The agents.", readShelf(agentLine)},
		{"keel://guidance", "guidance", JSON, "Skills, rules and knowledge bases.", readShelf(guidanceLine)},
		{"keel://projects", "projects", JSON, "The projects.", readShelf(projectLine)},
		{"keel://workflows", "workflows", JSON, "The workflows.", readShelf(workflowLine)},
		{"keel://agents/{agent}", "agent", JSON, "One agent.", readItem[policy.Agent]("agent")},
		{"keel://guidance/{guidance}", "guidance-item", JSON, "One skill, rule or knowledge base.", readItem[policy.Guidance]("guidance")},
		{"keel://projects/{project}", "project", JSON, "One project.", readItem[policy.Project]("project")},
		{"keel://workflows/{workflow}", "workflow", JSON, "One workflow.", readItem[policy.Workflow]("workflow")},
		{"keel://sessions/{session}", "session", JSON, "Where a session stands.", readSession},
		{"keel://sessions/{session}/thread", "thread", JSON, "All that happened in a session, in order. The parameters node, kind and agent narrow it, and before=end gives the last page.", readThread},
		{"keel://sessions/{session}/plan", "plan", JSON, "The plan that waits for approval, or else the approved one, with its waves.", readPlan},
		{"keel://sessions/{session}/plan.md", "plan-file", Markdown, "The same plan as a PLAN.md, with each task's mark.", readPlanFile},
		{"keel://sessions/{session}/progress.md", "progress-file", Markdown, "The session's checkpoints as a PROGRESS.md, which only grows.", readProgress},
		{"keel://sessions/{session}/graph", "graph", JSON, "A session's nodes: findings, evidence, and what each agent is doing now.", readGraph},
		{"keel://sessions/{session}/graph.mmd", "graph-mermaid", Mermaid, "The same graph as a Mermaid flowchart.", readMermaid},
		{"keel://sessions/{session}/nodes/{node}", "node", JSON, "One node in full: its output, evidence, verdicts and rubric scores.", readNode},
		{"keel://sessions/{session}/evidence", "evidence", JSON, "The latest results of the checks, with failures and output.", readEvidence},
		{"keel://sessions/{session}/diff", "diff", Patch, "A session's change.", readDiff},
		{"keel://sessions/{session}/receipt", "receipt", Markdown, "Goal, evidence, decisions and cost on one page.", readReceipt},
		{"keel://sessions/{session}/cost", "cost", JSON, "A session's cost and latency, turn by turn.", readCost},
		{"keel://sessions/{session}/turns/{turn}", "turn", JSON, "Exactly what a turn was sent, and how it ended.", readTurn},
		{"keel://sessions/{session}/logs/{log}", "log", Text, "The whole output of a check.", readLog},
	}, slices.Concat(roadmapResources(), requirementResources(), extensionResources(), boardResources(), failureResources(), sharedResources())...)
}

// Read renders one page of a resource. A cursor may also come in the URI, as ?cursor=.
func Read(ctx context.Context, e *engine.Engine, uri string, query Query) (_ Page, err error) {
	defer engine.Recover("a resource", &err)
	resource, r, err := open(ctx, e, uri)
	if err != nil {
		return Page{}, err
	}
	if query.Cursor == "" {
		query.Cursor = r.Cursor
	}
	r.Query = query
	page, err := engine.Discreetly(ctx, e, func() (Page, error) { return resource.read(ctx, r) })
	page.MIME = resource.MIME
	return page, err
}

// Decoded reads the largest page of a JSON resource into its type.
func Decoded[T any](ctx context.Context, e *engine.Engine, uri string) (value T, err error) {
	page, err := Read(ctx, e, uri, Query{MaxBytes: MaxBytes})
	if err == nil {
		err = json.Unmarshal([]byte(page.Text), &value)
	}
	return value, err
}

// Version changes whenever the resource may have.
func Version(ctx context.Context, e *engine.Engine, uri string) (string, error) {
	resource, r, err := open(ctx, e, uri)
	if err != nil || r.session.ID != "" {
		return fmt.Sprint(r.session.Seq), err
	}
	r.MaxBytes = MaxBytes
	page, err := resource.read(ctx, r)
	return page.Text, err
}

func open(ctx context.Context, e *engine.Engine, uri string) (resource Resource, r request, err error) {
	path, rawQuery, _ := strings.Cut(strings.TrimSpace(uri), "?")
	query, _ := url.ParseQuery(rawQuery)
	r = request{Engine: e, parameters: query, Query: Query{Cursor: query.Get("cursor")}}
	var known []string
	for _, resource := range For(e.Caller) {
		known = append(known, resource.URI)
		if r.variables = match(resource.URI, strings.TrimSuffix(path, "/")); r.variables == nil {
			continue
		}
		if err = e.Ready(ctx); err == nil && r.variables["session"] != "" {
			r.session, err = e.Session(ctx, r.variables["session"])
		}
		return resource, r, err
	}
	return resource, r, fmt.Errorf("resource %q %w: %s", uri, store.ErrNotFound, hint(path, known))
}

// hint says what a URI that names nothing may have meant.
func hint(uri string, templates []string) string {
	_, path, _ := strings.Cut(uri, "://")
	parts := strings.Split(cmp.Or(path, uri), "/")
	var shelves, likely, ofSession []string
	for _, template := range templates {
		want := strings.Split(strings.TrimPrefix(template, "keel://"), "/")
		if shelves = append(shelves, want[0]); want[0] == "sessions" && len(want) > 2 {
			ofSession = append(ofSession, "/"+strings.Join(want[2:], "/"))
		}
		if len(want) != len(parts) {
			continue
		}
		fits := true
		for i, word := range want {
			if strings.HasPrefix(word, "{") {
				want[i] = parts[i]
			} else {
				fits = fits && (strings.EqualFold(word, parts[i]) || len(word) > 4 && spelling.Nearest(parts[i], want[i:i+1]) != "")
			}
		}
		if fits {
			likely = append(likely, "keel://"+strings.Join(want, "/"))
		}
	}
	switch slices.Sort(shelves); {
	case len(likely) > 0:
		return fmt.Sprintf("did you mean %q?", cmp.Or(spelling.Nearest("keel://"+strings.Join(parts, "/"), likely), likely[0]))
	case parts[0] == "sessions":
		return "keel://sessions/ID has " + strings.Join(ofSession, ", ")
	case strings.HasPrefix(uri, "/"):
		return "it is a file's path, so open it with your own tools"
	}
	return "after keel:// comes one of " + strings.Join(slices.Compact(shelves), ", ")
}

// match returns the values of the template's variables, or nil if the URI does not fit it.
func match(template, uri string) map[string]string {
	want, got := strings.Split(template, "/"), strings.Split(uri, "/")
	if len(want) != len(got) {
		return nil
	}
	variables := map[string]string{}
	for i, part := range want {
		if name, isVariable := strings.CutPrefix(part, "{"); isVariable && got[i] != "" {
			variables[strings.TrimSuffix(name, "}")] = got[i]
		} else if part != got[i] {
			return nil
		}
	}
	return variables
}

// ParseItem returns the catalog item that a URI names.
func ParseItem(uri string) (ref policy.Ref, ok bool) {
	for _, shelf := range []policy.Shelf{policy.Agents, policy.Extensions, policy.Guidances, policy.Projects, policy.Workflows, board.Shelf} {
		if variables := match("keel://"+string(shelf)+"/{name}", uri); variables != nil {
			return policy.Ref{Shelf: shelf, Name: policy.Name(variables["name"])}, true
		}
	}
	return ref, false
}

// ParseSession returns the session that a URI names, or "".
func ParseSession(uri string) string { return match("keel://sessions/{session}", uri)["session"] }

func sessionURI(id, rest string) string { return "keel://sessions/" + id + rest }
