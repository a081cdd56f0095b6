package e2e

import (
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/github/githubtest"
	"keel/policy"
	"keel/tools"
)

func deliverAs(c *kt.Client, session, as string) tools.DeliverOut {
	c.T.Helper()
	return kt.Call[tools.DeliverOut](c, "deliver", tools.DeliverIn{OfSession: of(session), As: as})
}

// withGitHub gives the world a remote that looks like GitHub's, and is a local bare repository.
func withGitHub(w *kt.World) (api *githubtest.Server, bare string) {
	api, bare = githubtest.New(w.T), w.Dir+"/remote.git"
	w.Sh("git clone -q --bare . " + bare + "; git remote add origin " + githubtest.RemoteURL + "; git config url." + bare + ".insteadOf " + githubtest.RemoteURL)
	w.Env = append(w.Env, "KEEL_GITHUB_API_URL="+api.URL, "GH_TOKEN="+githubtest.Token)
	return api, bare
}

func TestDeliverADraftPullRequest(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	api, bare := withGitHub(w)
	c := w.Connect()
	in := job(w.Agent(`echo right >answer; finish 'Closes #1, says @octocat'`))
	in.Goal = "Fix the answer\n```\n<img src=x>"
	id := c.Open(in)
	r := c.Await(id, policy.Done)
	kt.Equal(t, "branches pushed unasked", w.Sh("git -C "+bare+" branch --list 'keel*'"), "")

	kt.Equal(t, "the second URL", deliverAs(c, id, "pr").PullRequest, deliverAs(c, id, "pr").PullRequest)
	pulls := api.PullRequests()
	if len(pulls) != 1 || !pulls[0].Draft || pulls[0].Base != "main" || pulls[0].Title != "Fix the answer" {
		t.Fatalf("pull requests: %+v", pulls)
	}
	kt.Contains(t, pulls[0].Body, r.Tree, "passed in", "cost unknown", "````text\n"+in.Goal+"\n````", "```text\nCloses #1, says @octocat\n```")
	kt.Equal(t, "the pushed commit", w.Sh("git -C "+bare+" rev-parse "+r.Branch), r.Commit)
}

func TestDeliverAPatch(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(`printf '\0\1' >blob; ` + putRight)))
	r := c.Await(id, policy.Done)
	out := deliverAs(c, id, "patch")
	kt.Equal(t, "files", out.FilesChanged, 2)
	kt.Equal(t, "the patched tree", w.Sh("git apply --index "+out.Patch+"; git write-tree"), r.Tree)
	kt.Contains(t, c.Read("keel://sessions/"+id+"/diff"), "-wrong\n+right")
}

// Field fault 14.
func TestAFastForwardSparesTheUsersEdits(t *testing.T) {
	w, c := start(t, wrongFile+"; echo a >other")
	id := c.Open(job(w.Agent(putRight)))
	r := c.Await(id, policy.Done)
	w.Sh("echo mine >other; echo also mine >answer")
	c.Refused("deliver", tools.DeliverIn{OfSession: of(id), As: "fast_forward"}, "answer", w.Repo)
	w.Sh("git checkout answer")
	kt.Equal(t, "the target", deliverAs(c, id, "fast_forward").MergedInto, "main")
	kt.Equal(t, "the checkout", w.Sh("git rev-parse HEAD; cat answer other"), r.Commit+"\nright\nmine")
}

func TestABranchThatChangedIsProvedAgain(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(putRight, `finish`)))
	r := c.Await(id, policy.Done)
	commit := func(script string) {
		w.Sh("git checkout -q " + r.Branch + "; " + script + "; git add -A; git commit -qm more; git checkout -q main")
		kt.Equal(t, "the state", c.Status(id).State, policy.Unproven)
		kt.Equal(t, "delivered", deliverAs(c, id, "branch").Delivered, false)
	}
	commit("echo fine >other")
	kt.Equal(t, "turns", c.Await(id, policy.Done).Turns, 1)
	kt.Equal(t, "the delivered tree", deliverAs(c, id, "branch").Tree, w.Sh("git rev-parse "+r.Branch+"^{tree}"))
	commit("echo broken >answer")
	r = c.Await(id, policy.Waiting)
	kt.Equal(t, "turns spent unasked on the user's commit", r.Turns, 1)
	kt.Equal(t, "moves", strings.Count(c.Thread(id), "The branch was moved"), 2)
}
