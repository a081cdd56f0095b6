package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/engine/check"
	"keel/engine/upgrade"
	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/record"
	"keel/store"
)

// Upgrader tries upgrades on the checkout's HEAD. It completes the limits with the configured caps.
func (i Inspection) Upgrader(ctx context.Context, l *upgrade.Limits) (*upgrade.Upgrader, error) {
	q := check.Query{MaxTests: l.MaxTests, MaxSeconds: l.MaxSeconds}
	runner, err := i.runner(ctx, &q)
	if err != nil {
		return nil, err
	}
	head, _, err := i.Repo.Head(ctx)
	if err != nil {
		return nil, err
	}
	u, err := upgrade.Open(ctx, runner, head)
	if err == nil {
		u.Checks, *l = q.Checks, upgrade.Limits{MaxTests: q.MaxTests, MaxSeconds: q.MaxSeconds}
	}
	return u, err
}

func (e *Engine) upgrader(ctx context.Context, s policy.Session, task store.Task) (*upgrade.Upgrader, error) {
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return nil, err
	}
	return upgrade.Open(ctx, e.checker(repo, s, task), s.Base)
}

// upgradeGoal is the goal of a session that is asked for nothing but the upgrade.
func upgradeGoal(target string) string { return "Upgrade " + strings.TrimSpace(target) }

// planUpgrade settles the version that a session is to reach, within the time that a call may take.
func (e *Engine) planUpgrade(ctx context.Context, s *policy.Session, req Request) error {
	switch {
	case req.Upgrade == "" && s.Workflow.Name == policy.UpgradeWorkflow:
		return errors.New("the upgrade workflow needs a package: pass upgrade, as in express@5")
	case req.Upgrade == "":
		return nil
	case !s.Changes() || s.Rules.Judged() || s.Rules.Has(policy.GateImpact) || len(req.Ensemble) > 0:
		return fmt.Errorf("an upgrade is one agent's repair, which workflow %q does not allow for: use the workflow upgrade, with no plan or ensemble", s.Workflow.Name)
	}
	target, err := upgrade.ParseTarget(req.Upgrade, "")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	u, err := e.upgrader(ctx, *s, store.Task{Session: s.ID})
	if err != nil {
		return err
	}
	scope, err := u.Plan(ctx, target)
	if err != nil {
		return err
	}
	s.Upgrade = &policy.Upgrade{Bump: scope.Bump, Alone: s.Goal == upgradeGoal(req.Upgrade)}
	for _, pin := range scope.Pins[:min(len(scope.Pins), 3)] {
		s.Upgrade.Contested = s.Upgrade.Contested || pin.Type == record.Constraint && pin.Through == ""
		s.Upgrade.Notices = append(s.Upgrade.Notices, fmt.Sprintf("The record %s may bear on this upgrade: %s", pin.ID, policy.Headline(strings.Join(strings.Fields(pin.Text), " "), 300)))
	}
	if scope.Untested.Count > 0 {
		s.Upgrade.Notices = append(s.Upgrade.Notices, "These depend on the package, and no test reaches them: "+policy.Headline(policy.List(scope.Untested.Files, 10), 600)+".")
	}
	return nil
}

// bump takes the first turn of an upgrade in the agent's place. Its claim goes to the checks like
// any other, so a bump that breaks nothing costs nothing, and a break starts the repair loop.
func (e *Engine) bump(ctx context.Context, s policy.Session, node *policy.Node, task store.Task) (head policy.Commit, _ *policy.TurnResult, _ error) {
	u, err := e.upgrader(ctx, s, task)
	if err != nil {
		return head, nil, err
	}
	made, conflicts, err := u.Make(ctx, s.Base, s.Upgrade.Bump)
	if err != nil {
		return head, nil, err
	}
	if made.Tree == s.Base.Tree && len(conflicts) == 0 {
		return head, nil, errors.New("the manifests ask for that version already, so cancel the session")
	}
	outcome := &policy.Outcome{Status: policy.OutcomeDone, Summary: s.Upgrade.Title() + "\n\nkeel made this bump itself."}
	for _, c := range conflicts {
		outcome.Summary += fmt.Sprintf("\n%s conflict: %s", c.Kind, c.Detail)
		if c.Blocks && (c.Kind == "install" || made.Tree == s.Base.Tree) {
			return head, nil, errors.New(c.Detail) // That may be the network's doing, or leave an agent no bump to keep.
		} else if c.Blocks {
			outcome.Status = policy.OutcomeInProgress
		}
	}
	if !s.Upgrade.Alone || len(s.Attachments) > 0 || slices.ContainsFunc(node.Run.Inputs, func(in policy.Input) bool { return in.Kind == policy.InputMessage }) {
		outcome.Status = policy.OutcomeInProgress
	}
	repo, worktree, err := e.checkout(ctx, s, node, nil)
	if err != nil {
		return head, nil, err
	}
	own, err := workspace.Open(ctx, worktree.Path, repo.Env)
	if err == nil {
		_, err = own.Git(ctx, "read-tree", "--reset", "-u", made.ID)
	}
	if err == nil {
		head, err = worktree.Checkpoint(ctx, commitMessage(s, outcome.Summary))
	}
	if err == nil {
		err = e.Store.KeepPrompt(ctx, store.Prompt{Session: s.ID, Turn: node.Run.Turn, System: []byte{}, Message: []byte("keel took this turn itself, to make the bump.\n")})
	}
	return head, &policy.TurnResult{Ending: policy.Completed, Answer: outcome.Summary, Outcome: outcome}, err
}

// bumpTurn is the event of [Engine.bump].
func (e *Engine) bumpTurn(ctx context.Context, s policy.Session, node *policy.Node, task store.Task) policy.Event {
	head, result, err := e.bump(ctx, s, node, task)
	if err == nil {
		return policy.Event{Kind: policy.TurnEnded, Head: head, Result: result}
	}
	result = &policy.TurnResult{Ending: policy.NoWorktree, Detail: "keel could not make the bump: " + err.Error()}
	if ctx.Err() != nil {
		result.Ending = policy.Interrupted
	}
	return policy.Event{Kind: policy.TurnEnded, Result: result}
}

// upgradeBrief is what an agent needs for the break that its turn is to repair.
func (e *Engine) upgradeBrief(ctx context.Context, s policy.Session, failures []policy.Evidence) (string, error) {
	u, err := e.upgrader(ctx, s, store.Task{Session: s.ID})
	if err != nil {
		return "", err
	}
	return u.Brief(ctx, s.Head, s.Upgrade.Bump, failures)
}

func (e *Engine) proveUpgrade(ctx context.Context, s policy.Session, task store.Task, req check.Request) (policy.Proof, error) {
	u, err := e.upgrader(ctx, s, task)
	if err != nil {
		return policy.Proof{}, err
	}
	return u.Prove(ctx, s.Upgrade.Bump, req)
}

// rememberRepair puts an agent's repair in the branch's ledger, so that the record is merged only if the repair is.
func (e *Engine) rememberRepair(ctx context.Context, s policy.Session, head policy.Commit, summary string) (policy.Commit, error) {
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return head, err
	}
	commits, err := repo.Git(ctx, "rev-list", "--reverse", "--first-parent", s.Base.ID+".."+head.ID)
	if err != nil {
		return head, err
	}
	bumped, _, _ := strings.Cut(string(commits), "\n")
	lesson := upgrade.Lesson{Bump: s.Upgrade.Bump, Bumped: cmp.Or(bumped, head.ID), Repaired: head, Summary: summary, Session: s.ID}
	recorded, err := lesson.Commit(ctx, repo, commitMessage(s, "Record the repair for the next upgrade"))
	if err != nil {
		return head, err
	}
	return recorded, repo.Advance(ctx, s.Branch, recorded.ID)
}
