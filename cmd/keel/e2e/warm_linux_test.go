package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

func awaitSpares(w *kt.World, count int) (dirs []string) {
	w.T.Helper()
	kt.Eventually(w.T, fmt.Sprint(count, " CLIs wait"), func() bool {
		dirs, _ = filepath.Glob(filepath.Join(w.Home, "run", "*-spare-*"))
		return len(dirs) == count && (count == 0) == (len(w.Agents()) == 0)
	})
	return dirs
}

func startedAhead(c *kt.Client, session string, turns int) string {
	c.T.Helper()
	var ahead []bool
	for turn := range turns {
		ahead = append(ahead, c.Turn(session, turn+1).Result.Ahead)
	}
	return fmt.Sprint(ahead)
}

func TestRealCLIsStartAheadOfARepairAndOfAnAnswer(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, _ policy.Provider) {
		model.Then(claimAfter("echo nearly >answer")...)
		model.Then(askThen("Which word?")...)
		c := w.Connect()
		id := c.Open(cliJob())
		asked := c.Await(id, policy.Waiting)
		awaitSpares(w, 1)
		model.Then(claimAfter("echo right >answer")...) // Until now, a request would have failed the test.
		c.Answer(asked, "THE-WORD is right")
		r := c.Await(id, policy.Done)

		kt.Equal(t, "started ahead", startedAhead(c, id, r.Turns), "[false true true]")
		requests := model.Requests()
		kt.Contains(t, requests[3].Last, "answer is nearly")
		kt.Contains(t, requests[5].Last, "THE-WORD")
		kt.Equal(t, "tokens", r.Tokens, int64(8*(modeltest.InputTokens+modeltest.OutputTokens)))
		awaitSpares(w, 0)
	})
}

// asClaude has a scripted agent stand in for the claude CLI.
func asClaude(w *kt.World, agent string) {
	w.Env = append(w.Env, "KEEL_DEFAULT_PROVIDER=claude", "KEEL_PROVIDERS_CLAUDE_PATH="+w.Write("bin/claude", `#!/bin/sh
case $1 in --version) echo 9.0.0; exit ;; auth) echo '{"loggedIn": true}'; exit ;; esac
message=$(cat) && [ -n "$message" ] || exit
while [ "$1" != --append-system-prompt-file ]; do shift; done
answer=$(printf %s "$message" | sed 's/"text":"/\n/; s/\\n/\n/g' | cat "$2" - | (`+agent+`) | sed 's/"/\\"/g; s/$/\\n/' | tr -d '\n')
printf '{"type":"result","result":"%s"}\n' "$answer"`))
}

func TestASpareHasNoAuthorityAndGoesStaleWithItsWorktree(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	asClaude(w, w.Agent(askWhich, askWhich, putRight))
	c := w.Connect()
	id := c.Open(cliJob())
	asked := c.Await(id, policy.Waiting)

	settings, err := os.ReadFile(filepath.Join(awaitSpares(w, 1)[0], "mcp.json"))
	must(t, err)
	door := kt.Decode[struct {
		MCPServers map[string]struct {
			URL     string
			Headers map[string]string
		}
	}](t, string(settings)).MCPServers["keel"]
	token := kt.Bearer(strings.TrimPrefix(door.Headers["Authorization"], "Bearer "))
	early := w.ConnectTo(&mcp.StreamableClientTransport{Endpoint: door.URL, HTTPClient: &http.Client{Transport: token}}, kt.Options{})
	early.Refused("finish", tools.FinishIn{Status: policy.OutcomeDone, Summary: "Too soon"}, "has not begun")

	must(t, os.WriteFile(filepath.Join(w.Home, "worktrees", id, "notes"), nil, 0o600))
	c.Answer(asked, "See my notes")
	asked = c.Await(id, policy.Waiting)
	awaitSpares(w, 1)
	c.Answer(asked, "right")
	kt.Equal(t, "started ahead", startedAhead(c, id, c.Await(id, policy.Done).Turns), "[false false true]")
}

func TestOnlyARealTurnFetchesAKnowledgeBase(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	gate, wiki := w.Gate("turn"), gittest.New(t, "echo 'First edition' >INDEX.md")
	asClaude(w, w.Agent("hold turn; "+askWhich, putRight))
	c := w.Connect()
	c.Do("put_guidance", tools.GuidanceIn{Name: "wiki", Source: new("file://" + wiki)})
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, Guidance: &[]string{"wiki"}})
	id := c.Open(cliJob())
	gate.Reached()
	w.Sh("touch -t 200001010000 " + w.Home + "/knowledge/*.fetched")
	must(t, os.RemoveAll(wiki))
	gate.Open()
	asked := c.Await(id, policy.Waiting)
	awaitSpares(w, 1)
	c.Answer(asked, "right")
	c.Await(id, policy.Done)
	kt.Contains(t, c.Thread(id), "wiki is missing or out of date")
}

func TestSparesAreBoundedAndEndWithTheirSessionOrWorker(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	asClaude(w, w.Agent(askWhich, askWhich, putRight, askWhich))
	w.Env = append(w.Env, "KEEL_WORKER_SPARES=1")
	c := w.Connect()
	waiting := func() string {
		id := c.Open(cliJob())
		c.Await(id, policy.Waiting)
		awaitSpares(w, 1)
		return id
	}
	cancel := func(id string) {
		c.Do("cancel", of(id))
		c.Await(id, policy.Cancelled)
		awaitSpares(w, 0)
	}
	first, second := waiting(), waiting()
	c.Answer(c.Status(second), "right")
	kt.Equal(t, "started ahead, with no room", startedAhead(c, second, c.Await(second, policy.Done).Turns), "[false false]")
	cancel(first)

	killed := waiting()
	must(t, syscall.Kill(w.Workers()[0], syscall.SIGKILL))
	kt.Eventually(t, "no CLI is left", func() bool { return len(w.Agents()) == 0 })
	cancel(killed)

	waiting()
	w.StopWorkers()
	awaitSpares(w, 0)
}

func TestAReviewerAndADependantsWorktreeAreReadyAhead(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	gate, first := w.Gate("checks"), part("a")
	first.Verify = []string{fmt.Sprintf(`if mkdir %[1]s/checked; then echo $$ >%[1]s/checks.reached; read -r _ <%[1]s/checks.open; fi`, w.Dir)}
	asClaude(w, cast(w, planOf(first, part("b", "a")), "# Your part: node b", `ls -i a >b; finish`))
	c := w.Connect()
	id := planned(c, "")
	gate.Reached()
	var stocked []string
	kt.Eventually(t, "b's files are written", func() bool {
		stocked, _ = filepath.Glob(filepath.Join(w.Home, "worktrees", id+".read", ".stock", "*", "files", "a"))
		return len(stocked) == 1
	})
	inode := w.Sh("cd " + filepath.Dir(stocked[0]) + "; ls -i a")
	gate.Open()
	r := c.Await(id, policy.Done)
	kt.Equal(t, "the file in b's worktree", w.Sh("git show "+r.Branch+":b"), inode)
	kt.Equal(t, "started ahead: plan, a, review, b, review", startedAhead(c, id, r.Turns), "[false false true false true]")
	awaitSpares(w, 0)
}
