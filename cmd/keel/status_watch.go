package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"keel/cmd/keel/terminal"
	"keel/policy"
	"keel/resources"
	"keel/store"
)

const (
	// refresh is the least time between two looks at the store.
	refresh = 200 * time.Millisecond
	// nodesOfOne and nodesOfMany are how many nodes are shown of a session that is alone, or in a list.
	nodesOfOne, nodesOfMany = 12, 3
)

func (a app) view(ctx context.Context, session string) (view terminal.Session, err error) {
	if view.Report, err = resources.Decoded[resources.Report](ctx, a.Engine, "keel://sessions/"+session); err != nil {
		return view, err
	}
	graph, err := resources.Decoded[resources.List[resources.NodeLine]](ctx, a.Engine, "keel://sessions/"+session+"/graph")
	view.Nodes = graph.Items
	return view, err
}

// onChange calls look now and after each change of the store, until it has seen enough, fails, or ctx ends.
func (a app) onChange(ctx context.Context, look func() (enough bool, err error)) error {
	if err := a.Engine.Ready(ctx); err != nil {
		return err
	}
	for {
		changed, rested := a.Engine.Store.Changed(), time.After(refresh)
		if enough, err := look(); ctx.Err() != nil {
			return nil
		} else if enough || err != nil {
			return err
		}
		select {
		case <-changed:
			<-rested
		case <-ctx.Done():
			return nil
		}
	}
}

// showGraph keeps a session's graph and spend at the foot of the terminal, until hide is called.
func (a app) showGraph(ctx context.Context, session string) (hide func()) {
	if !a.screen.Redraws {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() {
		stopped <- a.onChange(ctx, func() (bool, error) {
			view, err := a.view(ctx, session)
			if err == nil {
				a.screen.Show(view.Lines(nodesOfOne))
			}
			return false, err
		})
	}()
	return func() {
		if cancel(); <-stopped != nil {
			slog.Debug("the graph was not shown to the end") // Waiting for the session reports the cause.
		}
		a.screen.Show(nil)
	}
}

// watcher is keel status --watch. It answers nothing and cancels nothing.
type watcher struct {
	app
	// live says that it redraws. Otherwise it prints a session whenever that has changed.
	live  bool
	views map[string]terminal.Session
	seen  map[string]int64
}

// watch follows one session to its end, or with none named all that have not ended, until it is interrupted.
func (a app) watch(ctx context.Context, session string) error {
	w := watcher{a, a.screen.Redraws && isTerminal(os.Stdout) && !a.json(), map[string]terminal.Session{}, map[string]int64{}}
	defer a.screen.Show(nil)
	if session == "" {
		return a.onChange(ctx, func() (bool, error) { return false, w.all(ctx) })
	}
	var last terminal.Session
	err := a.onChange(ctx, func() (_ bool, err error) {
		if last, err = w.update(ctx, session, nodesOfOne); err == nil && w.live {
			a.screen.Show(last.Lines(nodesOfOne))
		}
		return last.State.Ended(), err
	})
	if a.screen.Show(nil); err != nil || ctx.Err() != nil {
		return err
	} else if !a.json() {
		printReport(last.Report)
	}
	return exitFor(last.State)
}

func (w watcher) all(ctx context.Context) error {
	headings, err := w.Engine.Store.Headings(ctx, store.Filter{States: []policy.State{policy.Running, policy.Waiting}})
	if err != nil {
		return err
	}
	var panel []terminal.Line
	gone := maps.Clone(w.seen)
	for _, h := range headings {
		if delete(gone, h.ID); w.seen[h.ID] != h.Seq {
			if _, err := w.update(ctx, h.ID, nodesOfMany); err != nil {
				return err
			}
		}
		w.seen[h.ID], panel = h.Seq, append(panel, w.views[h.ID].Lines(nodesOfMany)...)
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		if view, err := w.update(ctx, id, 0); err == nil && w.live { // It may have been deleted.
			w.screen.Note(view.Heading())
		}
		delete(w.seen, id)
		delete(w.views, id)
	}
	if w.live {
		w.screen.Show(append(panel, terminal.Line{Mark: terminal.Aside, Text: fmt.Sprintf("%d running or waiting. Ctrl-C ends the watch, and no session.", len(headings))}))
	}
	return nil
}

func (w watcher) update(ctx context.Context, session string, nodes int) (terminal.Session, error) {
	view, err := w.view(ctx, session)
	if err != nil {
		return view, err
	}
	before := w.views[session]
	if w.views[session] = view; w.live || slices.Equal(before.Lines(len(before.Nodes)), view.Lines(len(view.Nodes))) {
		return view, nil
	} else if w.json() {
		return view, json.NewEncoder(os.Stdout).Encode(view)
	}
	for _, line := range view.Lines(nodes) {
		fmt.Println(line)
	}
	return view, nil
}
