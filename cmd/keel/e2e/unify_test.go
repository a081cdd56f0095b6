package e2e

import (
	"fmt"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/tools"
)

func unifying(session, confirm string) tools.DeliverIn {
	return tools.DeliverIn{OfSession: of(session), As: "unify", Confirm: confirm}
}

func unify(c *kt.Client, session, confirm string) tools.DeliverOut {
	c.T.Helper()
	return kt.Call[tools.DeliverOut](c, "deliver", unifying(session, confirm))
}

const (
	commitAll  = "; git add -A; git commit -qm 'Move on'"
	everything = "git show-ref --head; git branch --show-current; git status -s; git diff; git worktree list"
)

func TestUnifyListsThenMergesProvesAndMoves(t *testing.T) {
	w, c := start(t, wrongFile+"; echo a >other")
	id := c.Open(job(w.Agent(putRight)))
	r := c.Await(id, policy.Done)
	w.Sh("echo theirs >new" + commitAll + "; echo mine >other")
	c.Refused("deliver", tools.DeliverIn{OfSession: of(id), As: "fast_forward"}, "Deliver as unify")

	before := w.Sh(everything)
	listed := unify(c, id, "").Unify
	kt.Contains(t, fmt.Sprint(listed.IncomingTotal, listed.Incoming), "1 [", " Move on]")
	kt.Equal(t, "the repository after a listing", w.Sh(everything), before)

	kt.Equal(t, "delivered before the proof", unify(c, id, listed.Confirm).Delivered, false)
	proved := c.Await(id, policy.Done)
	kt.Equal(t, "turns", proved.Turns, 1)
	kt.Equal(t, "the checkout before the last call", w.Sh("git branch --show-current"), "main")
	out := unify(c, id, listed.Confirm)
	kt.Equal(t, "the session's own files", out.FilesChanged, 1)
	kt.Equal(t, "the checkout", w.Sh("git branch --show-current; git rev-parse HEAD^{tree} HEAD^; cat answer new other"),
		strings.Join([]string{r.Branch, proved.Tree, r.Commit, "right", "theirs", "mine"}, "\n"))
	kt.Equal(t, "delivered again", unify(c, id, listed.Confirm).Delivered, true)
	kt.Equal(t, "the target", deliverAs(c, id, "fast_forward").MergedInto, "main")
	kt.Equal(t, "main's tree", w.Sh("git rev-parse main^{tree}"), proved.Tree)
}

func TestUnifyCatchesATargetThatBreaksTheWork(t *testing.T) {
	w, c := start(t, wrongFile)
	in := job(w.Agent(putRight, `finish`))
	in.Checks = append(in.Checks, "test ! -e poison")
	id := c.Open(in)
	c.Await(id, policy.Done)
	w.Sh("touch poison" + commitAll)
	token := kt.JSON[tools.DeliverOut](w, 0, "unify", id).Unify.Confirm
	kt.Equal(t, "the exit code", w.Keel("unify", id, "--confirm", token).Code, 2)
	kt.Equal(t, "the checkout", w.Sh("git branch --show-current"), "main")
	c.Refused("deliver", unifying(id, token), "not done")
}

func TestAConflictInUnifyGoesToTheAgent(t *testing.T) {
	const resolve = `printf 'ours\ntheirs\n' >a; finish`
	for name, open := range map[string]func(*kt.World, *kt.Client) string{
		// The first repair leaves the markers in a file that no check reads.
		"quick": func(w *kt.World, c *kt.Client) string {
			return c.Open(job(w.Agent("echo ours >a; "+putRight, "touch b; finish", resolve)))
		},
		"planned": func(w *kt.World, c *kt.Client) string {
			return planned(c, cast(w, planOf(part("a")), "The work conflicts", resolve))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, c := start(t, wrongFile)
			id := open(w, c)
			r := c.Await(id, policy.Done)
			w.Sh("echo theirs >a" + commitAll)
			listed := w.Keel("unify", id)
			kt.Contains(t, listed.Stdout, "resolve conflicts in (1):\n  a\n")
			_, token, _ := strings.Cut(strings.TrimSpace(listed.Stdout), "--confirm ")
			if out := w.Keel("unify", id, "--confirm", token); out.Code != 0 {
				t.Fatalf("%+v\n%s", out, c.Thread(id))
			}
			kt.Equal(t, "the checkout", w.Sh("git branch --show-current; cat a; git merge-base --is-ancestor main HEAD; git worktree list | wc -l"), r.Branch+"\nours\ntheirs\n1")
		})
	}
}

func TestUnifyRefusesToLoseAnything(t *testing.T) {
	w, c := start(t, wrongFile+"; echo '*.log' >.gitignore")
	id := c.Open(job(w.Agent(putRight)))
	r := c.Await(id, policy.Done)
	token := unify(c, id, "").Unify.Confirm
	refused := func(parts ...string) {
		t.Helper()
		before := w.Sh(everything)
		c.Refused("deliver", unifying(id, token), parts...)
		kt.Equal(t, "the repository after a refusal", w.Sh(everything), before)
	}
	w.Sh("echo mine >answer")
	refused("uncommitted work", "answer")
	w.Sh("git checkout -q answer; git worktree add -q " + w.Dir + "/own " + r.Branch)
	refused("checked out in " + w.Dir + "/own")
	w.Sh("git worktree remove " + w.Dir + "/own; git branch squashed; git checkout -q squashed; echo right >answer" + commitAll + "; git checkout -q main")
	c.Refused("deliver", tools.DeliverIn{OfSession: of(id), As: "unify", Target: "squashed"}, "already holds")

	// A worktree that tidying had to keep.
	kept := w.Home + "/worktrees/" + id
	repo, err := workspace.Open(t.Context(), w.Repo, gittest.Env())
	must(t, err)
	_, err = repo.Checkout(t.Context(), kept, r.Branch, r.Commit)
	must(t, err)
	w.Sh("cd " + kept + "; echo notes >notes; echo data >run.log")
	refused("would lose edits to notes")
	w.Sh("rm " + kept + "/notes")
	listed := unify(c, id, token).Unify
	kt.Equal(t, "what a stale token gets", fmt.Sprint(listed.Deletes), fmt.Sprint([]string{kept, kept + "/run.log"}))
	kt.Equal(t, "delivered", unify(c, id, listed.Confirm).Delivered, true)
	kt.Equal(t, "what is left", w.Sh("git branch --show-current; ls "+w.Home+"/worktrees"), r.Branch)
}

func TestAQuickSessionWaitsForTheUserToLeaveItsBranch(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(putRight, "cp mine copy; finish")))
	c.Await(id, policy.Done)
	unify(c, id, unify(c, id, "").Unify.Confirm)
	w.Sh("echo mine >mine" + commitAll)
	c.Send(id, "More")
	r := c.Await(id, policy.Waiting)
	kt.Contains(t, r.Question.Question, w.Repo)
	w.Sh("git checkout -q main")
	c.Answer(r, policy.Continue)
	kt.Equal(t, "the work", w.Sh("git show "+c.Await(id, policy.Done).Branch+":copy"), "mine")
}

func TestAPlannedSessionBuildsOnTheUsersCommits(t *testing.T) {
	w, c := start(t, wrongFile)
	id := planned(c, cast(w, planOf(part("a")), "# Review node", declares(policy.Outcome{Verdict: policy.Go}), "Copy mine", "cp mine a; finish"))
	c.Await(id, policy.Done)
	unify(c, id, unify(c, id, "").Unify.Confirm)
	w.Sh("echo mine >mine" + commitAll + "; echo unsaved >a")
	c.Do("send_message", tools.MessageIn{OfSession: of(id), Node: "a", Text: "Copy mine"})
	r := c.Await(id, policy.Done)
	c.Refused("deliver", tools.DeliverIn{OfSession: of(id)}, "would overwrite")
	kt.Equal(t, "the user's edit", w.Sh("cat a; git checkout -q a"), "unsaved")
	kt.Equal(t, "delivered", deliverAs(c, id, "branch").Delivered, true)
	kt.Equal(t, "the checkout", w.Sh("git rev-parse HEAD; cat a"), r.Commit+"\nmine")
}
