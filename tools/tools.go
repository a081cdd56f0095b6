// Package tools declares keel's tools: for each, its types, its description and
// one call into engine. The MCP server and the command line both run them from here.
package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"keel/config/scrub"
	"keel/config/spelling"
	"keel/engine"
	"keel/policy"
	"keel/resources"
)

// Effect is what a tool may do, for its annotations and for --read-only.
type Effect int

// The effects, which combine. A tool with none only reads.
const (
	Writes Effect = 1 << iota
	// Destroys may replace or remove what was there.
	Destroys
	// Repeatable has no further effect when it is called again with the same arguments.
	Repeatable
	// ReachesOut talks to a model or another service.
	ReachesOut
	// Slow may take longer than a call may, and then goes on as a task for wait.
	Slow
	// Storeless opens the store only if it turns out to need it.
	Storeless
)

// Tool is one tool.
type Tool struct {
	Name, Description string
	Toolset           string
	Effect            Effect
	in, out           reflect.Type
	// variant tells the schemas of a turn's tool from those of the supervisor's of the same name.
	variant string
	run     func(context.Context, Call, json.RawMessage) (any, error)
}

// Call is who calls a tool, and through what.
type Call struct {
	Engine *engine.Engine
	By     policy.Actor
	Client Client
	// Tasks takes the slow calls. Without it they block until they end.
	Tasks *Tasks
	// FollowsTasks says that the client fetches a task's result by itself, so that its model need not.
	FollowsTasks bool
	// brief is set where the answer goes to a model, and not to one of keel's commands.
	brief bool
	// Turn is set for a turn's own tools.
	Turn engine.Turn
}

// Client is what a tool can ask of its caller. Pass its errors on unchanged:
// over MCP they carry the request for input.
type Client interface {
	// Roots lists the client's folders.
	Roots(context.Context) ([]string, error)
	// Progress shows one event of a session that is waited for.
	Progress(ctx context.Context, session string, line resources.ThreadLine)
	// WantsProgress says whether anybody would see that. If not, a wait sleeps through a session's steps.
	WantsProgress() bool
	// Ask puts a decision to a person. It returns nil if there is none, or they decline.
	Ask(context.Context, policy.Decision) (*policy.Answer, error)
}

func define[In, Out any](name string, effect Effect, description string, run func(context.Context, Call, In) (Out, error)) Tool {
	return Tool{
		Name: name, Description: description, Effect: effect, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](),
		run: func(ctx context.Context, c Call, arguments json.RawMessage) (_ any, err error) {
			defer engine.Recover("the tool "+name, &err)
			var in In
			if err := decode(arguments, &in); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if effect&Storeless == 0 {
				if err := c.Engine.Ready(ctx); err != nil {
					return nil, err
				}
				if err := c.Engine.Outside(ctx); err != nil && effect&Writes != 0 {
					return nil, err
				}
			}
			return engine.Discreetly(ctx, c.Engine, func() (Out, error) {
				if c.Turn.Node != nil || c.By == policy.Keelai {
					scrub.Value(&in)
				}
				return run(ctx, c, in)
			})
		},
	}
}

// Run checks the arguments against the tool's schema, and runs it.
func (t Tool) Run(ctx context.Context, c Call, arguments json.RawMessage) (any, error) {
	c.brief = true
	run := func(ctx context.Context) (any, error) {
		if t.Effect&Writes == 0 || c.Turn.Node != nil {
			return t.run(ctx, c, arguments)
		}
		return audited(ctx, c, t.Name, subjectOf(arguments), func() (any, error) { return t.run(ctx, c, arguments) })
	}
	if t.Effect&Slow == 0 || c.Tasks == nil {
		out, err := run(ctx)
		if waited, ok := out.(WaitOut); ok && waited.rest != nil {
			return c.Tasks.keep(c.Engine, begin(ctx, waited.rest)), nil
		}
		return out, err
	}
	return c.Tasks.start(ctx, c.Engine, run)
}

// All lists the supervisor's tools.
func All() []Tool {
	return slices.Concat(
		toolset("sessions", openSession(), wait(), status(), read(), sendMessage(), answerDecision(), revisePlan(), submitResult(), cancel(), deliver(), updateRequirement()),
		toolset("catalog", putAgent(), putProject(), putWorkflow(), putGuidance(), putExtension(), requestSecret(), deleteItem(), exportPackage(), importPackage()),
		toolset("code", getDependencies(), getImpact(), selectTests(), preflight(), verdict(), workspaceImpact(), report()),
		toolset("memory", memoryTools()...),
		toolset("apps", preview(), runBoard()),
		toolset("upgrade", upgradeScope(), upgradeRepair(), upgradeBatch()),
	)
}

// ForTurns lists every tool that some turn may have.
func ForTurns() []Tool {
	return append([]Tool{finish(), ask(), requestSecret(), consult(), proposeAgent(), proposePlan(), giveImpact(), reportFinding(), giveVerdict(), giveScores(), giveChecks(), giveRisks(), previewTurn(), recall(), findContext(), remember()}, slices.Concat(projectTools(), guidanceTools(engine.Turn{}), boardTools())...)
}

// ForTurn lists the tools that an agent has during that turn.
func ForTurn(turn engine.Turn) []Tool {
	node := turn.Node
	switch node.Run.Duty {
	case policy.Review:
		return []Tool{reportFinding(), giveVerdict()}
	case policy.Score:
		return []Tool{giveScores()}
	case policy.Checker:
		return []Tool{giveChecks()}
	case policy.Premortem:
		return []Tool{giveRisks()}
	}
	var offered []Tool
	offer := func(when bool, tools ...Tool) {
		if when {
			offered = append(offered, tools...)
		}
	}
	offer(node.Kind != policy.Consultation, finish(), ask())
	offer(len(turn.Session.Companions(node)) > 0, consult())
	offer(node.Kind == policy.Triage, proposePlan())
	offer(node.Kind == policy.Triage || node.Planned(), proposeAgent())
	// The names of secrets and of boards are the whole server's.
	offer(node.Kind != policy.Consultation && !turn.Session.Sealed, requestSecret())
	offer(node.Kind == policy.Impact, giveImpact())
	offer(node.Writes() && turn.Session.Browsed(node), previewTurn())
	offer(node.Kind != policy.Consultation, projectToolsFor(turn)...)
	offer(!turn.Session.Sealed, boardToolsFor(turn)...)
	offer(true, memoryToolsFor(turn)...)
	return offered
}

func toolset(name string, tools ...Tool) []Tool {
	for i := range tools {
		tools[i].Toolset = name
	}
	return tools
}

// inProjects reports whether a tool keeps to the projects that its engine sees. The others reach the catalog or the server's files.
func (t Tool) inProjects() bool {
	return slices.Contains([]string{"sessions", "code", "memory", "upgrade"}, t.Toolset) && t.Name != "workspace_impact" && t.Name != "ingest" || t.Name == "preview"
}

// Offered narrows the supervisor's tools to those that the engine's settings and its caller allow.
func Offered(e *engine.Engine) ([]Tool, error) {
	all, toolsets, readOnly := All(), e.Config.Toolsets, e.Config.ReadOnly
	var known []string
	for _, t := range all {
		known = append(known, t.Toolset)
	}
	for _, name := range toolsets {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no toolset %q: %s", name, spelling.Hint(name, slices.Compact(known)))
		}
	}
	chosen := func(t Tool) bool {
		return (len(toolsets) == 0 || slices.Contains(toolsets, t.Toolset)) && (!readOnly || t.Effect&Writes == 0) && (!e.Caller.Scoped() || t.inProjects())
	}
	// A slow call's result is fetched with wait, whatever its toolset.
	slow := slices.ContainsFunc(all, func(t Tool) bool { return chosen(t) && t.Effect&Slow != 0 })
	return slices.DeleteFunc(all, func(t Tool) bool { return !chosen(t) && (t.Name != "wait" || !slow) }), nil
}

// Find returns one of the tools that the settings offer.
func Find(c Call, name string) (Tool, error) {
	offered, err := Offered(c.Engine)
	if err != nil {
		return Tool{}, err
	}
	var names []string
	for _, t := range offered {
		if t.Name == name {
			return t, nil
		}
		names = append(names, t.Name)
	}
	return Tool{}, fmt.Errorf("no tool %q is on offer: %s", name, spelling.Hint(name, names))
}

// Invoke calls a tool in this process, under the same checks as over MCP.
func Invoke[Out any](ctx context.Context, c Call, name string, in any) (out Out, err error) {
	tool, err := Find(c, name)
	if err != nil {
		return out, err
	}
	arguments, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	result, err := tool.run(ctx, c, arguments)
	if err != nil {
		return out, err
	}
	return result.(Out), nil
}

// InProject is the argument of every tool that works in a repository.
type InProject struct {
	Project string `json:"project,omitempty" jsonschema_description:"A repository's absolute path, or a name in keel://projects. Default: the client's folder."`
}

// UsesRoots reports whether a call leaves the choice of its repository to the client's roots.
func (t Tool) UsesRoots(arguments json.RawMessage) bool {
	_, inProject := t.in.FieldByName("InProject")
	about := subjectOf(arguments)
	return inProject && about.Project == "" && about.Session == ""
}

func (p InProject) place(ctx context.Context, c Call) (place engine.Place, err error) {
	if place.Project = p.Project; p.Project == "" {
		place.Roots, err = c.Client.Roots(ctx)
	}
	return place, err
}
