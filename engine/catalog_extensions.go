package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"keel/config/scrub"
	"keel/engine/catalog"
	"keel/engine/extend"
	"keel/policy"
	"keel/store"
	"keel/turn"
	"keel/turn/process"
)

// SavedExtension is an extension as a put or an import left it.
type SavedExtension struct {
	Name    string `json:"name"`
	URI     string `json:"uri,omitempty"`
	Created bool   `json:"created"`
	// Tools are those that an integration answered its probe with.
	Tools []string `json:"tools,omitempty"`
	// Problem says why it was not saved, if it has no URI, and otherwise why it cannot run yet.
	Problem string `json:"problem,omitempty"`
	Note    string `json:"note,omitempty"`
}

// PutExtension creates or patches an extension, asks for its secrets, and probes an integration.
func (e *Engine) PutExtension(ctx context.Context, name string, patch func(*policy.Extension) error) (SavedExtension, error) {
	var inline []string
	x, created, err := catalog.PutVetted(ctx, e.Store, e.actor(), name, func(r store.Reader, x *policy.Extension) (err error) {
		x.Name = policy.Name(name)
		if err := patch(x); err != nil {
			return err
		}
		if *x, inline, err = extend.Defuse(*x); err != nil {
			return err
		}
		if body, err := catalog.Get[policy.Extension](ctx, r, x.Tool); x.Tool != "" && (x.Tool == x.Name || err == nil && body.Kind != policy.Script) {
			return fmt.Errorf("tool must name a script, and %s is none", x.Tool)
		}
		return extend.CheckInput(*x)
	})
	saved := SavedExtension{Name: x.Name, URI: x.Ref().URI(), Created: created}
	if err != nil {
		return saved, err
	}
	if len(inline) > 0 {
		saved.Note = "Credentials that were written into it were not kept, and are now the secrets " + policy.List(inline, 20) + ". "
	}
	if script := extend.Exposed(x); script != "" {
		saved.Note += fmt.Sprintf(`It runs %s from the worktree, where the agent can change it: for your checkout's copy, write "$CLAUDE_PROJECT_DIR"/%[1]s.`, policy.Headline(script, 200))
	}
	saved.Note = strings.TrimSpace(saved.Note)
	if saved.Tools, err = e.probe(ctx, x); err != nil {
		saved.Problem = policy.Clip(err.Error(), 2000)
	}
	return saved, nil
}

// Probe returns the tools of a receiver that is an integration, and none of any other. That also fills its caches ahead of a turn.
func (e *Engine) Probe(ctx context.Context, receiver policy.Receiver) (tools []string, err error) {
	all, err := store.Items[policy.Extension](ctx, e.Store.Reader)
	if i := slices.IndexFunc(all, func(x policy.Extension) bool { return x.Kind == policy.Integration && x.Receiver() == receiver }); i >= 0 {
		return e.probe(ctx, all[i])
	}
	return nil, err
}

func (e *Engine) probe(ctx context.Context, x policy.Extension) (tools []string, err error) {
	if _, err := e.Vault.Values(ctx, x); err != nil || x.Kind != policy.Integration || x.Disabled {
		return nil, errors.Join(extend.Runnable(x, e.env()), err)
	}
	env := sessionEnv(policy.Session{Brief: policy.Brief{Env: e.env(), Withheld: process.Withheld(e.environ())}})
	site := extend.Site{Vault: e.Vault, Home: e.path("extensions"), Env: env, Confine: e.Confinement(policy.Project{})}
	if tools, err = extend.Probe(ctx, site, x); err != nil {
		return nil, scrub.Error(fmt.Errorf("the probe failed: %w", err))
	}
	return tools, nil
}

// ImportExtensions takes over the MCP servers and the Claude hooks of a file. It replaces nothing.
func (e *Engine) ImportExtensions(ctx context.Context, path string) ([]SavedExtension, error) {
	if err := e.offLimits(path); err != nil {
		return nil, err
	}
	found, err := extend.ReadForeign(path, e.env())
	saved := make([]SavedExtension, len(found))
	var group errgroup.Group
	group.SetLimit(6)
	for i, f := range found {
		group.Go(func() (err error) {
			saved[i], err = e.PutExtension(ctx, f.Name, func(x *policy.Extension) error {
				if x.Kind != "" {
					return errors.New("an extension of that name exists: delete it first to import it anew")
				}
				*x = f.Extension
				return f.Problem
			})
			if err != nil {
				saved[i] = SavedExtension{Name: f.Name, Problem: "not imported: " + err.Error()}
			} else if f.Kind == policy.Hook {
				saved[i].Note = strings.TrimSpace(saved[i].Note + " It is disabled: review it, then set disabled to false and give it to an agent or a project.")
			}
			return ctx.Err()
		})
	}
	return saved, cmp.Or(err, group.Wait())
}

// extensionsOf returns the extensions of a member's turns, as the catalog holds them now, and the whole shelf.
func (e *Engine) extensionsOf(ctx context.Context, s policy.Session, agent policy.Agent) (given, all []policy.Extension, err error) {
	all, err = store.Items[policy.Extension](ctx, e.Store.Reader)
	// One that was hired runs as the owner does, under the owner's hooks, but was given no tool.
	hired := slices.ContainsFunc(s.Hired, func(a policy.Agent) bool { return a.Handle == agent.Handle })
	for _, x := range all {
		own := slices.Contains(agent.Extensions, x.Name) && (!hired || x.Kind == policy.Hook)
		if x.Disabled || !own && !x.Global && !slices.Contains(s.Project.Extensions, x.Name) {
			continue
		}
		if given = append(given, x); x.OnOwnTools() && !x.Advisory && !turn.Hooked(agent.Provider) && err == nil {
			err = fmt.Errorf("the hook %s guards tools that keel cannot see in the %s provider of @%s: use another provider, narrow the matcher to tools that keel serves, or make the hook advisory",
				x.Name, agent.Provider, agent.Handle)
		}
	}
	return given, all, err
}

// checkHooks refuses, before anything is spent, a guard that a member's provider could not honour.
func (e *Engine) checkHooks(ctx context.Context, s policy.Session) error {
	for _, seat := range s.Roster {
		member := s.Member(seat.Handle)
		for _, runner := range member.Runners() {
			if _, _, err := e.extensionsOf(ctx, s, member.Agent.RunningAs(runner.Agent)); err != nil {
				return err
			}
		}
	}
	return nil
}

// equip gives a turn its extensions, and runs the hooks of its start. It returns what they print.
func (e *Engine) equip(ctx context.Context, s policy.Session, node *policy.Node, task store.Task, agent policy.Agent, place workplace) (kit *extend.Kit, printed string, err error) {
	given, all, err := e.extensionsOf(ctx, s, agent)
	site := extend.Site{Vault: e.Vault, Home: e.path("extensions"), Worktree: place.dir, Checkout: s.Project.Path, Env: sessionEnv(s), Tag: tag(task), Confine: place.confine}
	var noted sync.Map
	about := extend.Occasion{Session: s.ID, Node: node.ID, Agent: agent.Handle, ReadOnly: place.worktree == nil}
	kit = extend.NewKit(ctx, site, about, given, all, func(text string, warns bool) {
		if _, again := noted.LoadOrStore(text, true); again {
			return
		}
		if _, err := e.apply(context.WithoutCancel(ctx), s.ID, policy.Event{Kind: policy.Noted, Node: node.ID, Warns: warns, Text: policy.Clip(text, activityBytes)}); err != nil {
			slog.Error("record an extension's note", "session", s.ID, "error", err)
		}
	})
	if err != nil || node.Run.Submitted != "" { // A manual turn began when it was handed out.
		return kit, "", err
	}
	printed, objection := kit.Fire(ctx, extend.Occasion{Event: policy.TurnStart, Prompt: startingWords(s, node)})
	if objection != "" {
		err = errors.New(objection)
	}
	return kit, printed, err
}

// startingWords are what a turn has to answer: the latest message, or else the goal.
func startingWords(s policy.Session, node *policy.Node) (words string) {
	for _, input := range node.Run.Inputs {
		words = cmp.Or(input.Text, words)
	}
	return cmp.Or(words, s.Goal)
}

// endHooks runs the hooks of a completed turn's end, before its edits are committed.
func endHooks(ctx context.Context, kit *extend.Kit, result *policy.TurnResult, declared *policy.Outcome) {
	if result.Ending != policy.Completed {
		return
	}
	outcome := cmp.Or(declared, result.Outcome, &policy.Outcome{})
	_, result.Objection = kit.Fire(ctx, extend.Occasion{Event: policy.TurnEnd, Answer: cmp.Or(result.Answer, outcome.Summary), Outcome: outcome.Status})
	if result.Objection != "" && ctx.Err() != nil {
		result.Ending, result.Objection = policy.Interrupted, ""
	}
}
