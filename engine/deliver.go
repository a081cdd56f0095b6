package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"keel/config/safefs"
	"keel/config/scrub"
	"keel/engine/catalog"
	"keel/engine/workspace"
	"keel/engine/workspace/github"
	"keel/policy"
	"keel/store"
)

// The forms of delivery.
const (
	AsBranch      = "branch"
	AsPullRequest = "pr"
	AsPatch       = "patch"
	AsFastForward = "fast_forward"
	AsUnify       = policy.Unified
	AsZip         = "zip"
	AsDeploy      = "deploy"
)

// Handover asks for a session's work.
type Handover struct {
	Session string
	As      string
	// Target is the branch to open the pull request against, to fast-forward, or to unify with.
	Target string
	Title  string
	// Unproven lets work that is not done be pushed or merged, labelled as it is.
	Unproven bool
	// Confirm is the token of a [Unification].
	Confirm string
}

// targeted reports whether the form takes the work to a branch or a checkout of the user's.
func (h Handover) targeted() bool {
	return h.As == AsPullRequest || h.As == AsFastForward || h.As == AsUnify
}

// Delivered is what a hand-over came to. With no Delivery, Unification or BuildLog, the session is being proved again.
type Delivered struct {
	Session     policy.Session
	Delivery    *policy.Delivery
	Changes     []workspace.Change
	Unification *Unification
	// LeftOut names the files that a zip or a deploy lacks, and BuildLog is that of a deploy that failed.
	LeftOut  []string
	BuildLog string
}

// Deliver hands over exactly the commit that the session's evidence is about.
func (e *Engine) Deliver(ctx context.Context, by policy.Actor, h Handover) (d Delivered, err error) {
	s, err := e.Session(ctx, h.Session)
	switch {
	case err != nil:
		return d, err
	case !s.Changes():
		return d, fmt.Errorf("session %s is a chat or a review, which has no branch: its answer is in status", s.ID)
	case !s.State().Ended():
		return d, fmt.Errorf("session %s is %s: call wait until it ends, or cancel", s.ID, s.State())
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return d, err
	}
	if d.Session, err = e.followBranch(ctx, repo, s); err != nil || !d.Session.State().Ended() {
		return d, err
	}
	s = d.Session
	if s.Head.Tree == s.Base.Tree {
		return d, fmt.Errorf("session %s is %s and changed nothing, so there is nothing to deliver. %s", s.ID, s.State(), s.Reason)
	}
	if err := e.deliverable(ctx, s); err != nil {
		return d, err
	}
	if (h.targeted() || h.As == AsDeploy) && s.State() != policy.Done && !h.Unproven {
		return d, fmt.Errorf("session %s is %s, not done. %s Use send_message to have it finished, or pass allow_unproven to deliver it as it is", s.ID, s.State(), s.Reason)
	}
	if h.Target = cmp.Or(h.Target, s.Target); h.Target == "" && h.targeted() {
		return d, errors.New("the session did not start from a local branch: pass target, the branch to deliver to")
	}
	if d.Changes, err = repo.Changes(ctx, s.Base.ID, s.Head.ID); err != nil {
		return d, err
	}
	if h.As == AsUnify {
		return e.unify(ctx, by, repo, d, h)
	}
	delivery := policy.Delivery{As: cmp.Or(h.As, AsBranch), Commit: s.Head.ID}
	switch h.As {
	case AsZip:
		delivery.Where, err = e.zip(ctx, repo, &d)
	case AsDeploy:
		delivery.Where, err = e.deploy(ctx, repo, &d)
	default:
		delivery.Where, err = e.handOver(ctx, repo, s, h)
	}
	if err != nil || d.BuildLog != "" {
		return d, err
	}
	return e.delivered(ctx, by, d, delivery)
}

func (e *Engine) delivered(ctx context.Context, by policy.Actor, d Delivered, delivery policy.Delivery) (_ Delivered, err error) {
	d.Delivery = &delivery
	d.Session, err = e.apply(context.WithoutCancel(ctx), d.Session.ID, policy.Event{Kind: policy.Delivered, By: by, Delivery: &delivery})
	return d, err
}

// Lapsed reports whether the branch of a session that is done has since come to hold another tree.
func (e *Engine) Lapsed(ctx context.Context, s policy.Session) bool {
	if s.State() != policy.Done || !s.Changes() {
		return false
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return false
	}
	if tip, err := repo.Tip(ctx, "refs/heads/"+s.Branch); err != nil || tip == s.Head.ID {
		return false
	}
	tip, err := repo.BranchTip(ctx, s.Branch)
	return err == nil && tip.Tree != s.Head.Tree && s.Kept == ""
}

// followBranch notices commits that were made on the branch since it was proved.
func (e *Engine) followBranch(ctx context.Context, repo *workspace.Repo, s policy.Session) (policy.Session, error) {
	// Edits in a checkout of the branch may have kept it behind the landed work, which must not pass for a reset.
	if s.Kept != "" && s.Rules.Judged() {
		if err := repo.Advance(ctx, s.Branch, s.Head.ID); err != nil && !errors.Is(err, workspace.ErrMoved) {
			return s, err
		}
	}
	tip, err := repo.BranchTip(ctx, s.Branch)
	switch {
	case errors.Is(err, workspace.ErrUnknownRef) && s.Head == s.Base:
		return s, nil
	case errors.Is(err, workspace.ErrUnknownRef):
		return s, fmt.Errorf("the branch %s is gone: bring it back with `git branch %[1]s %s`", s.Branch, s.Head.ID)
	case err != nil, tip == s.Head:
		return s, err
	}
	files, err := repo.ChangedFiles(ctx, s.Head, tip)
	if err != nil {
		return s, err
	}
	return e.steer(ctx, store.Call{}, s.ID, policy.Event{Kind: policy.Moved, Head: tip, Files: files})
}

// catchUp has a planned session that is about to reopen build on the user's commits to its branch.
// Its nodes start from the head that the case knows, where any other session works on the branch itself.
func (e *Engine) catchUp(ctx context.Context, id string) error {
	s, err := e.Session(ctx, id)
	if err != nil || !s.State().Ended() || !s.Changes() || !s.Rules.Judged() {
		return err
	}
	repo, err := e.repoOf(ctx, s)
	if err == nil {
		_, err = e.followBranch(ctx, repo, s)
	}
	return err
}

func (e *Engine) handOver(ctx context.Context, repo *workspace.Repo, s policy.Session, h Handover) (where string, err error) {
	switch h.As {
	case AsPatch:
		var patch bytes.Buffer
		if err := repo.Diff(ctx, s.Base.ID, s.Head.ID, &patch); err != nil {
			return "", err
		}
		path := e.path("sessions", s.ID, fmt.Sprintf("%.12s.patch", s.Head.ID))
		return path, safefs.Replace(path, patch.Bytes())
	case AsFastForward:
		if err = repo.FastForward(ctx, h.Target, s.Head.ID); errors.Is(err, workspace.ErrMoved) {
			err = fmt.Errorf("%w. Deliver as unify first, which merges them into %s and proves the result", err, s.Branch)
		}
		return h.Target, err
	case AsPullRequest:
		return e.openPullRequest(ctx, repo, s, h.Target, cmp.Or(h.Title, s.Goal))
	}
	return s.Branch, nil
}

// openPullRequest acts with the caller's own credentials, and checks that it has them before it pushes.
func (e *Engine) openPullRequest(ctx context.Context, repo *workspace.Repo, s policy.Session, target, title string) (string, error) {
	project := s.Project
	if current, err := catalog.Get[policy.Project](ctx, e.Store.Reader, project.Name); err == nil && current.Path == project.Path {
		project = current
	}
	remote := remoteOf(project)
	url, err := repo.RemoteURL(ctx, remote)
	if err != nil {
		return "", err
	}
	address, err := github.ParseRemote(url)
	if err != nil {
		return "", err
	}
	client, err := e.connectGitHub(ctx, address)
	if err != nil {
		return "", err
	}
	if repo, err = workspace.Open(ctx, repo.Root, e.envWithCredentials()); err != nil {
		return "", err
	}
	if err := repo.Push(ctx, remote, s.Branch, s.Head.ID); err != nil {
		return "", err
	}
	if s.State() != policy.Done {
		title = "[" + string(s.State()) + "] " + title
	}
	opened, err := client.OpenDraft(ctx, github.PullRequest{Head: s.Branch, Base: target, Title: policy.Headline(title, 120), Body: s.Receipt()})
	return opened.URL, err
}

// Diff returns a session's change as a patch.
func (e *Engine) Diff(ctx context.Context, s policy.Session) ([]byte, error) {
	if s.Head == s.Base {
		return nil, nil
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return nil, err
	}
	var patch bytes.Buffer
	err = repo.Diff(ctx, s.Base.ID, s.Head.ID, &patch)
	e.conceal(ctx, s)
	return scrub.Bytes(patch.Bytes()), err
}
