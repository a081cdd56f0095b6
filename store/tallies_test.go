package store_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"keel/policy"
	"keel/store"
	"keel/store/storetest"
)

func TestCountsAgreeWithTheListWhateverBefallsTheSessions(t *testing.T) {
	s, ctx, random := storetest.Open(t), t.Context(), rand.New(rand.NewPCG(1, 2))
	for step := range 150 {
		id := fmt.Sprint("s", random.IntN(5))
		must(t, s.Update(ctx, func(tx store.Tx) error {
			session, missing := tx.Session(ctx, id)
			session.ID, session.Archived = id, random.IntN(4) == 0
			session.End = []policy.State{"", policy.Done, policy.Unproven}[random.IntN(3)]
			switch action := random.IntN(6); {
			case missing != nil:
				session.Project.Name = fmt.Sprint("p", random.IntN(2))
				return tx.Create(ctx, session)
			case action == 0:
				return tx.Forget(ctx, id)
			case action == 1:
				session.Agent.Handle = fmt.Sprint("a", step)
				return tx.Rebrief(ctx, session)
			}
			return tx.Save(ctx, &session, nil)
		}))
		for _, filter := range []store.Filter{{}, {Project: "p1"}, {States: []policy.State{policy.Done, policy.Running}}} {
			headings, err := s.Headings(ctx, filter)
			must(t, err)
			counts, err := s.Counts(ctx, filter)
			must(t, err)
			listed, counted := map[policy.State]int{}, map[policy.State]int{}
			for _, h := range headings {
				listed[h.State]++
			}
			for _, count := range counts {
				counted[count.State] = count.Sessions
			}
			if !maps.Equal(listed, counted) {
				t.Fatalf("after step %d, %+v lists %v and counts %v", step, filter, listed, counted)
			}
		}
	}
}

func TestAFollowerWakesForItsOwnSessionsAlone(t *testing.T) {
	home, url := t.TempDir(), storetest.URL(t)
	writer, reader := open(t, home, url), open(t, home, url)
	create(t, writer, "busy", "")
	create(t, writer, "quiet", "")
	busy, stopBusy := reader.Follow(store.EveryStep, "busy", "busy")
	defer stopBusy()
	quiet, stopQuiet := reader.Follow(store.NotRunning, "quiet")
	defer stopQuiet()
	woken := func(changed <-chan struct{}) {
		t.Helper()
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Fatal("the follower was not woken")
		}
	}
	woken(quiet) // The first look at a session wakes for nothing.
	woken(busy)
	for range 3 {
		must(t, note(t, writer, "busy", "More"))
		woken(busy)
	}
	if len(quiet) > 0 {
		t.Error("a change of one session woke the follower of another")
	}
	must(t, writer.Update(t.Context(), func(tx store.Tx) error { return tx.Forget(t.Context(), "quiet") }))
	woken(quiet)
}
