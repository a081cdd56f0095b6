package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"keel/engine/catalog"
	"keel/engine/extend"
	"keel/engine/extend/boards"
	"keel/policy"
	"keel/policy/board"
	"keel/store"
)

// SavedBoard is a board as it stands.
type SavedBoard struct {
	board.Board
	Version int    `json:"version"`
	By      string `json:"by"`
}

// Board returns a board. A version other than 0 has to be the current one.
func (e *Engine) Board(ctx context.Context, name string, version int) (SavedBoard, error) {
	return savedBoard(ctx, e.Store.Reader, name, version)
}

func savedBoard(ctx context.Context, r store.Reader, name string, version int) (saved SavedBoard, err error) {
	if saved.Board, err = catalog.Get[board.Board](ctx, r, name); err != nil {
		return saved, err
	}
	versions, err := r.BoardVersions(ctx, saved.Name, 1)
	if err != nil || len(versions) == 0 {
		return saved, err
	}
	// An edit may have come in between, so the board is taken from the row that has its number.
	saved.Board = board.Board{}
	if err := json.Unmarshal(versions[0].Body, &saved.Board); err != nil {
		return saved, err
	}
	if saved.Version, saved.By = versions[0].Version, versions[0].Author; version != 0 && version != saved.Version {
		return saved, fmt.Errorf("board %s is now at version %d, by %s, and not at %d: read it again", saved.Name, saved.Version, saved.By, version)
	}
	return saved, nil
}

// PutBoard saves a board as its next version, unless it is the same. A version other than 0 has to be the one that it replaces.
func (e *Engine) PutBoard(ctx context.Context, by policy.Actor, b board.Board, version int) (saved SavedBoard, err error) {
	if b.Project != "" {
		project, _, err := e.Project(ctx, Place{Project: b.Project})
		if b.Project = project.Name; err != nil {
			return saved, err
		}
	}
	return e.putBoard(ctx, by, b, version, func(SavedBoard) error { return nil })
}

func (e *Engine) putBoard(ctx context.Context, by policy.Actor, b board.Board, version int, mayReplace func(SavedBoard) error) (saved SavedBoard, err error) {
	if err := catalog.Storable(by, b); err != nil {
		return saved, err
	}
	err = e.Store.Update(ctx, func(tx store.Tx) error {
		if saved, err = savedBoard(ctx, tx.Reader, b.Name, version); err == nil {
			err = mayReplace(saved)
		} else if errors.Is(err, store.ErrNotFound) {
			err = nil
		}
		if err != nil || saved.Receiver() == b.Receiver() {
			return err
		}
		saved = SavedBoard{Board: b, By: string(by)}
		if saved.Version, err = tx.AddBoardVersion(ctx, b.Name, saved.By, b); err != nil {
			return err
		}
		return tx.Put(ctx, b)
	})
	if err != nil {
		return saved, err
	}
	return saved, e.Vault.Want(ctx, b.Receiver(), b.Needs()...)
}

// PutBoard saves a board of the turn's project.
func (t Turn) PutBoard(ctx context.Context, b board.Board, version int) (SavedBoard, error) {
	e, handle := t.Engine(), "@"+t.Node.Run.Agent
	b.Project = t.Session.Project.Name
	saved, err := e.putBoard(ctx, policy.Actor(handle+" in session "+t.Session.ID), b, version, func(old SavedBoard) error {
		if old.Project != b.Project {
			return fmt.Errorf("the name %s is taken outside this project: choose another", b.Name)
		} else if version == 0 && old.Receiver() != b.Receiver() {
			return fmt.Errorf("board %s exists: read it with read_board, and pass its version", b.Name)
		}
		return nil
	})
	if err == nil {
		_, err = e.apply(ctx, t.Session.ID, policy.Event{Kind: policy.Noted, Node: t.Node.ID, Text: fmt.Sprintf("%s saved version %d of %s.", handle, saved.Version, b.Ref().URI())})
	}
	return saved, err
}

// Boards lists the boards of the turn's project.
func (t Turn) Boards(ctx context.Context) (names []string, err error) {
	all, err := store.Items[board.Board](ctx, t.Engine().Store.Reader)
	for _, b := range all {
		if b.Project == t.Session.Project.Name {
			names = append(names, b.Name)
		}
	}
	return names, err
}

// AskedForBoard reports whether the turn's agent has been told anything of a board.
func (t Turn) AskedForBoard(ctx context.Context) bool {
	texts := []string{t.Session.Goal, t.Session.Member(t.Node.Run.Agent).Agent.Prompt}
	// A failing store ends the turn by other means.
	entries, _ := t.Engine().Store.Events(ctx, t.Session.ID, store.Selection{Kinds: []policy.EventKind{policy.Said}})
	for _, entry := range entries {
		texts = append(texts, cmp.Or(entry.Event.Input, &policy.Input{}).Text)
	}
	for _, input := range t.Node.Run.Inputs {
		texts = append(texts, input.Text)
	}
	return slices.ContainsFunc(texts, board.Mentioned)
}

// RunBoard runs an action, for the supervisor or a person. Nothing starts unless every field and secret that it uses is there.
func (e *Engine) RunBoard(ctx context.Context, by policy.Actor, b board.Board, label string, given map[string]string) (steps []boards.Result, ok bool, err error) {
	if by != policy.Supervisor && by != policy.Person {
		return nil, false, fmt.Errorf("no turn runs a board: ask the user to run `keel board run %s`", b.Name)
	}
	action, err := b.Action(label)
	if err != nil {
		return nil, false, err
	}
	if gap := e.unacceptedGap(); gap != "" && slices.ContainsFunc(action.Steps, func(s board.Step) bool { return s.Command != "" }) {
		return nil, false, fmt.Errorf("its commands cannot be confined (%s): accept that when a session asks, or set confinement.enabled to false", gap)
	}
	values, secrets, err := b.Values(action, given)
	var project policy.Project
	if err == nil && b.Project != "" {
		project, err = catalog.Get[policy.Project](ctx, e.Store.Reader, b.Project)
	}
	if err != nil {
		return nil, false, err
	}
	for key, name := range secrets {
		if secrets[key], err = e.Vault.Value(ctx, name, b.Receiver()); err != nil {
			return nil, false, err
		}
	}
	site, empty := extend.Site{Home: e.path("extensions"), Env: e.env(), Confine: e.Confinement(project)}, e.path("run", "board-"+newID())
	if len(secrets) > 0 {
		site, err = site.Shielded(b.Receiver())
	}
	defer os.RemoveAll(empty)
	if err := errors.Join(err, os.MkdirAll(empty, 0o700)); err != nil {
		return nil, false, err
	}
	runner := boards.Runner{Dir: project.Path, Empty: empty, Env: site.Env, Confine: site.Confine.Writing(empty)}
	steps, ok = runner.Run(ctx, action.Steps, values, secrets)
	return steps, ok, nil
}
