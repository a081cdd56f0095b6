package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"keel/engine/catalog"
	"keel/engine/check"
	"keel/engine/extend"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
	"keel/turn/process"
)

// diffBytes bounds the change that a reviewer is sent. The files are there to read too.
const diffBytes = 100 << 10

// workplace is a folder made ready for a turn.
type workplace struct {
	dir string
	// worktree is nil for a read-only turn. Whatever that writes is thrown away, whether or not its CLI stops it.
	worktree *workspace.Worktree
	scratch  *workspace.Scratch
	// confine holds all that runs in dir: the agent, its set-up, scripts and hooks.
	confine    *process.Confinement
	env        []string
	setupError string
	diff       string
	seeds      []policy.Area
	// kit is the turn's extensions, and printed what the hooks of its start said.
	kit     *extend.Kit
	printed string
}

func (p workplace) leave() {
	if p.scratch != nil {
		_ = p.scratch.Close() // It only unlocks.
	}
}

func (e *Engine) workplace(ctx context.Context, s policy.Session, node *policy.Node, task store.Task, ready *provisions) (place workplace, err error) {
	if node.Run.Duty != policy.Work || !node.Writes() {
		if place, err = e.readOnlyPlace(ctx, s, node, task, ready); err == nil {
			err = e.confineTurn(ctx, s, node, &place)
		}
		return place, err
	}
	if now, err := catalog.Get[policy.Project](ctx, e.Store.Reader, s.Project.Name); err == nil && now.ReadOnly {
		return place, fmt.Errorf("the project %s has been made read-only: lift that with put_project, or stop", now.Name)
	}
	repo, worktree, err := e.checkout(ctx, s, node, ready.stock)
	if err != nil {
		return place, err
	}
	place.dir, place.worktree = worktree.Path, worktree
	if err := e.confineTurn(ctx, s, node, &place); err != nil {
		return place, err
	}
	if s.Workflow.Kind == policy.App && s.Project.Setup.Command == "" && len(s.Project.Setup.Copy) == 0 && e.previews.Provide(ctx, e.sourceOf(s, place.dir)) {
		return place, worktree.Exclude(ctx, "node_modules")
	}
	// The goal may be to mend the set-up, so its failure is told and the turn goes ahead.
	if place.env, err = check.Prepare(ctx, repo, worktree, s.Project.Setup, check.Options{Timeout: s.Limits.CheckTimeout, Tag: tag(task), Confine: place.confine}); err != nil && ctx.Err() == nil {
		place.setupError = policy.Clip(err.Error(), 4000)
		_, err = e.apply(ctx, s.ID, policy.Event{Kind: policy.Noted, Node: node.ID, Text: "The dependencies could not be installed: " + place.setupError})
	}
	return place, err
}

// checkout returns a writing node's worktree, making, repairing or advancing it as needed.
func (e *Engine) checkout(ctx context.Context, s policy.Session, node *policy.Node, stock *workspace.Stock) (*workspace.Repo, *workspace.Worktree, error) {
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	branch, head := Branch(s, node.Slot), cmp.Or(node.Head, s.Head)
	if s.Fleet != nil {
		if err := e.follow(ctx, repo, s, node.Slot, head); err != nil {
			return nil, nil, err
		}
	}
	worktree, err := repo.CheckoutFrom(ctx, stock, e.Worktree(s.ID, node.Slot), branch, head.ID)
	if err == nil && node.Behind {
		err = repo.Advance(ctx, branch, head.ID)
	}
	return repo, worktree, err
}

func (e *Engine) readOnlyPlace(ctx context.Context, s policy.Session, node *policy.Node, task store.Task, ready *provisions) (place workplace, err error) {
	duty, subject := node.Run.Duty, s.Subject(node)
	// A conversation resumes only in the folder where it began, so a node keeps its own.
	place.dir = e.readingRoom(s.ID, node.ID)
	if duty == policy.Checker && node.Kind == policy.Chat {
		place.dir = e.readingRoom(s.ID, ".checker", strconv.Itoa(task.Run))
		return place, os.CopyFS(place.dir, os.DirFS(e.artifactDir(s.ID)))
	} else if subject.ID == "" {
		return place, os.MkdirAll(place.dir, 0o700)
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return place, err
	}
	if duty == policy.Checker {
		place.dir = e.readingRoom(s.ID, ".checker", strconv.Itoa(task.Run))
		return place, copyArtifact(ctx, repo, subject, node, place.dir)
	}
	if duty.Judges() && s.Member(node.Run.Agent).Agent.Provider != policy.Manual {
		place.dir = e.readingRoom(s.ID, ".judges")
	}
	if ready.scratch != nil && ready.subject == subject {
		place.scratch, ready.scratch = ready.scratch, nil
	} else if place.scratch, err = repo.Scratch(ctx, place.dir, subject.ID); err != nil {
		return place, err
	}
	place.dir = place.scratch.Path
	switch {
	case node.Kind == policy.Impact:
		place.seeds, err = e.seedMatrix(ctx, repo, s, task)
	case duty.Judges() && node.Writes():
		var patch bytes.Buffer
		from := node.Start
		if node.Landings > 0 {
			from = s.Base
		}
		err = repo.Diff(ctx, from.ID, subject.ID, &patch)
		place.diff = fairDiff(patch.String())
	}
	return place, err
}

// fairDiff shortens a patch by its largest files, so that a generated one cannot hide the rest.
func fairDiff(patch string) string {
	const header = "\ndiff --git "
	files := strings.Split(patch, header)
	sizes := make([]int, len(files))
	for i, file := range files {
		sizes[i] = len(file)
	}
	slices.Sort(sizes)
	room, most := diffBytes, 0
	for i, size := range sizes {
		most = min(size, room/(len(sizes)-i))
		room -= most
	}
	for i, file := range files {
		files[i] = policy.Clip(file, max(most, 400))
	}
	return policy.Clip(strings.Join(files, header), 2*diffBytes)
}

// copyArtifact gives the checker the node's own files and nothing else: no history, and no word of the author's.
func copyArtifact(ctx context.Context, repo *workspace.Repo, subject policy.Commit, node *policy.Node, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if node.Spec.ReadOnly {
		return os.WriteFile(filepath.Join(dir, "answer.md"), []byte(node.Output), 0o600)
	}
	files := node.Files
	if node.Spec.Contract != nil {
		files = slices.Concat(files, node.Spec.Contract.Out)
	}
	return repo.Export(ctx, subject.ID, files, dir)
}

// seedMatrix asks the import graph what the session's change reaches, and records it.
func (e *Engine) seedMatrix(ctx context.Context, repo *workspace.Repo, s policy.Session, task store.Task) ([]policy.Area, error) {
	change, err := e.indexes.For(repo).Between(ctx, s.Base.ID, s.Head.ID)
	if err != nil {
		return nil, err
	}
	var changed []string
	for _, file := range change.Files {
		changed = append(changed, file.Path)
	}
	dependents := change.BlastRadius()
	tests := slices.DeleteFunc(slices.Concat(changed, dependents), func(file string) bool { return !change.After.IsTest(file) })
	seeds := policy.SeedMatrix(changed, dependents, tests)
	_, err = e.apply(ctx, s.ID, policy.Event{Kind: policy.Acted, Run: task.Run, Activity: &policy.Activity{Seeds: seeds}})
	return seeds, err
}
