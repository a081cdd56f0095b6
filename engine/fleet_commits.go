package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

// sendTries is how often a worker tries to push, with a wait that doubles from a second.
const sendTries = 5

// courier carries a fleet session's commits, with this process's own git credentials.
func (e *Engine) courier(repo *workspace.Repo, s policy.Session) workspace.Courier {
	trusted := *repo
	trusted.Env = e.envWithCredentials()
	if e.offer.Name != "" {
		return workspace.Courier{Repo: &trusted, Remote: s.Fleet.URL, Session: s.ID}
	}
	return workspace.Courier{Repo: &trusted, Remote: remoteOf(s.Project), Session: s.ID}
}

// fleetRepo returns this machine's repository for a fleet session, with the commits that the case names.
// A worker has a clone. A server has the project's checkout, which gets the branches of a session that has ended.
func (e *Engine) fleetRepo(ctx context.Context, s policy.Session) (repo *workspace.Repo, err error) {
	if e.offer.Name != "" {
		repo, err = e.repos.Clone(ctx, e.path("clones"), s.Fleet.URL, e.env())
	} else {
		repo, err = e.repos.Open(ctx, s.Project.Path, e.env())
	}
	if err != nil {
		return nil, err
	}
	courier, arrives := e.courier(repo, s), e.offer.Name == "" && s.State().Ended() && s.Head != s.Base
	if arrives && courier.Settled(ctx, s.Head.ID) {
		return repo, nil
	} else if err := courier.Fetch(ctx, s.Commits()...); err != nil || !arrives {
		return repo, err
	}
	for slot, head := range s.Branches() {
		if err := repo.Advance(ctx, Branch(s, slot), head.ID); err != nil && !errors.Is(err, workspace.ErrMoved) {
			return repo, err
		}
	}
	return repo, courier.Forget(ctx, s.Head.ID)
}

// BringHome gives the project's checkout the branch of a session that has ended on other machines.
func (e *Engine) BringHome(ctx context.Context, s policy.Session) (err error) {
	if s.Fleet != nil && s.State().Ended() && s.Head != s.Base {
		_, err = e.fleetRepo(ctx, s)
	}
	return err
}

// sendAhead puts the commits that a caller brings to a fleet's session where its workers can reach them.
func (e *Engine) sendAhead(ctx context.Context, id string, event policy.Event) error {
	if len(event.Commits()) == 0 {
		return nil
	}
	s, err := e.Session(ctx, id)
	if err != nil || s.Fleet == nil {
		return err
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return err
	}
	return e.courier(repo, s).Send(ctx, event.Commits()...)
}

// send puts what a job has made where every machine can reach it, before the session is told of it.
func (w *worker) send(ctx context.Context, s policy.Session, task store.Task, event policy.Event) policy.Event {
	ctx = context.WithoutCancel(ctx)
	err := w.Store.Step(ctx, func(tx store.Tx) error { return w.shareFiles(ctx, tx, s, path.Join("logs", strconv.Itoa(task.Run))) })
	if err != nil {
		slog.Warn("a check's log stays on its worker", "session", s.ID, "error", err)
	}
	node := s.RunOf(task.Run)
	made := slices.DeleteFunc(event.Commits(), func(id string) bool { return s.Holder(node) == "" && slices.Contains(s.Commits(), id) })
	if len(made) == 0 {
		return event
	}
	repo, err := w.repoOf(ctx, s)
	if err == nil {
		err = repo.Clean(ctx, s.Base.ID, made[0])
	}
	if errors.Is(err, workspace.ErrHoldsSecret) {
		event.Holder = w.offer.Name
		return event
	}
	for try := 1; err == nil; try++ {
		if err = w.courier(repo, s).Send(ctx, made...); err == nil {
			return event
		} else if try < sendTries {
			select {
			case <-time.After(time.Second << (try - 1)):
				err = nil
			case <-w.ctx.Done():
			}
		}
	}
	if event.Kind != policy.TurnEnded {
		return orLost(ctx, event, err)
	}
	event.Head, event.Result.Ending = policy.Commit{}, policy.NoWorktree
	event.Result.Detail = fmt.Sprintf("The edits are committed on the worker %s, but could not be sent: %v", w.offer.Name, err)
	return event
}

// mark notes that the session has taken in a job's commits, so that they need no saving.
func (w *worker) mark(ctx context.Context, s policy.Session, event policy.Event) {
	if commits := event.Commits(); len(commits) > 0 {
		if repo, err := w.repoOf(ctx, s); err == nil {
			_ = w.courier(repo, s).Mark(ctx, commits...) // Without the mark they are saved once more, no worse.
		}
	}
}

// prune is a fleet session's tidying. Its worktrees are left to [worker.sweep], since any worker may have one.
func (e *Engine) prune(ctx context.Context, s policy.Session) policy.Event {
	event := policy.Event{Kind: policy.Tidied}
	if s.Fleet.URL == "" {
		return event
	}
	repo, err := e.repos.Clone(ctx, e.path("clones"), s.Fleet.URL, e.env())
	if err == nil {
		err = e.courier(repo, s).Prune(ctx, s.Commits()...)
	}
	if err != nil {
		slog.Warn("a session's refs stay on the remote", "session", s.ID, "error", err)
	}
	return event
}

// follow clears away a slot's worktree if the node has since gone on elsewhere.
// One that is ahead of the case holds an interrupted turn's edits, which the next turn goes on from.
func (e *Engine) follow(ctx context.Context, repo *workspace.Repo, s policy.Session, slot string, head policy.Commit) error {
	e.releasing.Lock()
	defer e.releasing.Unlock()
	tip, err := repo.Tip(ctx, "refs/heads/"+Branch(s, slot))
	if errors.Is(err, workspace.ErrUnknownRef) || tip == head.ID {
		return nil
	} else if err != nil || repo.Contains(ctx, tip, head.ID) {
		return err
	}
	return e.dismantle(ctx, repo, s, slot)
}

// dismantle removes a slot's worktree and branch from this worker. Edits that the session never got are first saved on the remote.
func (e *Engine) dismantle(ctx context.Context, repo *workspace.Repo, s policy.Session, slot string) error {
	worktree, tip, err := e.commitSlot(ctx, repo, s, slot)
	if err != nil {
		return err
	}
	courier := e.courier(repo, s)
	if known, err := courier.Knows(ctx, tip.ID, s.Commits()...); err != nil {
		return err
	} else if !known {
		if err := cmp.Or(e.concealFor(ctx, s), repo.Clean(ctx, s.Base.ID, tip.ID)); err != nil {
			return err
		}
		ref, err := courier.Save(ctx, tip.ID)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("The worker %s had edits of an interrupted turn, which the session went on without. To get them: git fetch %s %s", e.offer.Name, remoteOf(s.Project), ref)
		if _, err := e.apply(ctx, s.ID, policy.Event{Kind: policy.Noted, Text: text, Warns: true}); err != nil {
			return err
		}
	}
	if err := e.removeCommitted(ctx, s, worktree); err != nil {
		return err
	}
	return repo.DeleteBranch(ctx, Branch(s, slot), tip.ID)
}

// sweep dismantles the worktrees on this machine that no node will come back to.
func (w *worker) sweep(ctx context.Context) {
	entries, _ := os.ReadDir(w.path("worktrees")) // With no such folder there are none.
	var sessions []string
	for _, entry := range entries {
		sessions = append(sessions, strings.FieldsFunc(entry.Name()+"-x", func(r rune) bool { return r == '-' || r == '.' })[0])
	}
	for _, id := range slices.Compact(sessions) {
		if err := w.sweepSession(ctx, id); err != nil && ctx.Err() == nil {
			slog.Warn("a worktree stays", "session", id, "error", err)
		}
	}
}

func (w *worker) sweepSession(ctx context.Context, id string) error {
	// A turn takes this lock after its claim, so it either shows in the session or waits.
	w.releasing.Lock()
	defer w.releasing.Unlock()
	s, err := w.Store.Session(ctx, id)
	if err != nil || s.Fleet == nil {
		return nil // It is for keel gc, or for a local worker.
	}
	for _, slot := range w.Slots(id) {
		if s.Keeps(w.offer.Name, slot) {
			continue
		}
		repo, err := w.repoOf(ctx, s)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		} else if err := w.dismantle(context.WithoutCancel(ctx), repo, s, slot); err != nil {
			return err
		}
	}
	if s.State().Ended() {
		return os.RemoveAll(w.readingRoom(id))
	}
	return nil
}
