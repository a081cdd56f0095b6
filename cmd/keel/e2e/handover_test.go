package e2e

import (
	"database/sql"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/store/storetest"
)

// laterBuild copies the binary to a file that is newer, and of another size.
func laterBuild(w *kt.World) string {
	path := w.Dir + "/later-keel"
	w.Sh(fmt.Sprintf("cp '%s' %s; echo >>%[2]s; touch -t 209901010000 %[2]s", kt.Binary(w.T), path))
	return path
}

func awaitExit(pid int) {
	for tick := time.Tick(20 * time.Millisecond); alive(pid); {
		<-tick
	}
}

func TestAnOlderWorkerHandsOverAndFinishesItsTurns(t *testing.T) {
	w, c := start(t, wrongFile)
	first, second := w.Gate("first"), w.Gate("second")
	finishing, cancelled := c.Open(job(w.Agent(`hold first; `+putRight))), c.Open(job(w.Agent(`hold second`)))
	first.Reached()
	second.Reached()
	older, later := w.Workers()[0], laterBuild(w)

	doctor := exec.Command(later, "doctor")
	doctor.Dir, doctor.Env = w.Dir, append(slices.Clip(w.Env), "PATH="+w.Dir+"/bin")
	for _, provider := range []string{"claude", "codex", "gemini", "copilot", "opencode"} {
		w.Write("bin/"+provider, "#!/bin/sh")
	}
	report, _ := doctor.Output()
	kt.Contains(t, string(report), "is older than this binary")

	// The newer keel's own session ends while the older worker's turns still run.
	run := w.Run(later, "run", "Do the job", "--json", "--check", isRight, "--command", w.Agent(`echo $PPID >"$W/parent"; `+putRight))
	kt.Contains(t, run, `"done"`)
	kt.Contains(t, w.Sh("ps -ww -o args= -p $(cat "+w.Dir+"/parent)"), later)
	kt.Contains(t, c.Read("keel://workers"), `"leaving":true`)

	kt.Equal(t, "the state", kt.Call[resources.Report](c, "cancel", of(cancelled)).State, policy.Cancelled)
	first.Open()
	kt.Equal(t, "turns", c.Await(finishing, policy.Done).Turns, 1)
	awaitExit(older)
	kt.Contains(t, c.Read("keel://failures"), `"total":0`)
}

// A migration dismisses the workers in this way, and then raises the format.
func TestAMigrationLosesNoEditAndStopsTheOlderKeel(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	id := c.Open(job(w.Agent(`echo early >early; hold first`, putRight)))
	gate.Reached()
	older := w.Workers()[0]
	if err := w.Store().Dismiss(t.Context(), kt.Binary(t)); err != nil {
		t.Fatal(err)
	}
	awaitExit(older)
	kt.Equal(t, "the early edit", w.Sh("git show "+c.Await(id, policy.Done).Branch+":early"), "early")

	const raise = "INSERT INTO versions VALUES (9999)"
	worker := w.Workers()[0]
	if database := w.Getenv("KEEL_DATABASE_URL"); database != "" {
		storetest.Exec(t, database, raise)
	} else if db, err := sql.Open("sqlite3", w.Home+"/store/keel.db"); err != nil {
		t.Fatal(err)
	} else if _, err := db.Exec(raise); err != nil || db.Close() != nil {
		t.Fatal(err)
	}
	c.Refused("status", `{}`, "format 9999", "upgrade keel")
	exits(w, 1, []string{"status"}, "format 9999", "upgrade keel")
	awaitExit(worker)
}
