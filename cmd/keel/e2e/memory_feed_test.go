package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine"
	"keel/engine/check"
	"keel/engine/ledger"
	"keel/engine/ledger/threads"
	"keel/engine/workspace/github/githubtest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

func TestADRsAreIngestedOnceAndFollowed(t *testing.T) {
	t.Parallel()
	w := kt.New(t, till+`
mkdir -p docs/adr; cp `+kt.Root()+`/engine/ledger/adr/testdata/nygard.md docs/adr/0002-cents.md; sed -i.old s/money.ts/money.js/ docs/adr/0002-cents.md
printf '# Queues\nStatus: proposed\n## Decision\nMaybe.' >docs/adr/0003-queues.md; echo words >docs/adr/0004-notes.md; echo index >docs/adr/README.md`)
	ingest := func() string { return fmt.Sprint(*kt.JSON[engine.Ingested](w, 0, "ingest").ADRs) }
	onMoney := func() int { return len(kt.JSON[ledger.Answer](w, 0, "why", "src/money.js").Records) }
	kt.Equal(t, "the first ingest", ingest(), "{1 0 0 1 [docs/adr/0004-notes.md: it lacks a title, or a section named Decision or Context]}")
	kt.Contains(t, ingest(), "{0 0 1 1")
	w.Sh("sed -i.old s/integers/longs/ docs/adr/0002-cents.md")
	kt.Contains(t, ingest()+ingest(), "{0 1 0 1", "{0 0 1 1")
	kt.Equal(t, "active records after an edit", onMoney(), 1)
	w.Sh("mv docs/adr/0002-cents.md docs/adr/0002-money.md")
	kt.Contains(t, ingest()+ingest(), "{0 1 0 1", "{0 0 1 1")
	kt.Equal(t, "active records after a rename", onMoney(), 1)
	w.Sh("sed -i.old s/^Accepted/Deprecated/ docs/adr/0002-money.md")
	kt.Contains(t, ingest()+ingest(), "{0 1 0 1", "{0 0 1 1")
	kt.Equal(t, "active records once it is deprecated", onMoney(), 0)
}

func withThreads(t *testing.T, all ...githubtest.Thread) (*kt.World, *githubtest.Server) {
	t.Parallel()
	w, hub := kt.New(t, till+"\ngit remote add origin "+githubtest.RemoteURL), githubtest.New(t)
	w.Env = append(w.Env, "KEEL_GITHUB_API_URL="+hub.URL, "GITHUB_TOKEN="+githubtest.Token)
	hub.Put(all...)
	return w, hub
}

func TestIngestIsPagedAndLosesNothingToAKillOrALimit(t *testing.T) {
	var all []githubtest.Thread
	for n := 1; n <= 250; n++ {
		all = append(all, githubtest.Thread{Number: n, Title: "Change", Author: "author", Unmerged: n%5 != 0})
	}
	w, hub := withThreads(t, all...)
	reached, killed, fetched, remaining := make(chan struct{}), make(chan struct{}), map[string]int{}, 4000
	hub.Meter(func(r *http.Request) int {
		if fetched[r.URL.Path]++; strings.HasSuffix(r.URL.Path, "/120/files") && fetched[r.URL.Path] == 1 {
			close(reached)
			<-killed
		}
		return remaining
	})
	cmd := w.Command("ingest")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	<-reached
	_, _ = cmd.Process.Kill(), cmd.Wait()
	close(killed)
	// One that the pass has yet to reach moves ahead of it.
	hub.Put(githubtest.Thread{Number: 5, Title: "Edited", Author: "author"}, githubtest.Thread{Number: 251, Title: "New", Author: "author"})
	ingest := func(args ...string) threads.Ingested {
		return *kt.JSON[engine.Ingested](w, 0, append([]string{"ingest"}, args...)...).GitHub
	}
	kt.Equal(t, "complete after one page", ingest("--max-pages", "1").Complete, false)
	hub.Meter(func(*http.Request) int { return 499 })
	kt.Equal(t, "it stops near the limit", ingest().RetryAt.IsZero(), false)
	hub.Meter(func(r *http.Request) int { fetched[r.URL.Path]++; return remaining })
	kt.Equal(t, "complete at last", ingest().Complete, true)
	kt.Equal(t, "another ingest", fmt.Sprint(ingest()), fmt.Sprint(threads.Ingested{Repository: "shop/cart", Pages: 1, Complete: true}))
	kt.Equal(t, "the threads kept", kt.JSON[threads.Mined](w, 0, "mine", "--dry-run").Threads, 51)
	hub.Meter(nil)
	kt.Equal(t, "fetches of one from before the kill", fetched["/api/v3/repos/shop/cart/pulls/125/files"], 1)
}

func TestMining(t *testing.T) {
	w, _ := withThreads(t,
		githubtest.Thread{Number: 1, Title: "Fix a typo", Author: "author"},
		githubtest.Thread{Number: 2, Title: "Use cents", Author: "author", Reviewer: "careful", Comments: append(make([]string, 100), "Floats lose cents"), Files: []string{"src/money.js", "src/bill.js"}})
	const none = `"type": "", "problem": "", "rationale": "", "alternatives": [], "confidence": ""`
	asked := make(chan string, 1)
	m := modeltest.Start(t, modeltest.Fail(401, nil).Once(), modeltest.Say(`{"decided": false, "choice": "", "files": [], `+none+`}`),
		modeltest.Decide(func(r modeltest.Request) modeltest.Step {
			asked <- fmt.Sprint(r)
			return modeltest.Say(`{"decided": true, "choice": "Money is whole cents", "files": ["src/money.js", "src/greet.js"], ` + none + `}`)
		}))
	kt.JSON[engine.Ingested](w, 0, "ingest")
	kt.Contains(t, w.Keel("mine", "--model", "anthropic").Stderr, "set ANTHROPIC_API_KEY")
	w.Env = append(w.Env, "KEEL_MINER_MODEL=small", "KEEL_OPENAI_BASE_URL="+modelURL(m), "OPENAI_API_KEY="+modeltest.Key,
		"KEEL_CONFIG="+w.Write("prices.yaml", "prices: [{model: small, input: 1000, output: 1000}]"), "KEEL_LIMITS_BUDGET_USD=1")
	kt.Contains(t, w.Keel("mine", "--model", "openai").Stderr, "Estimate for 2 pull requests", "USD", "lower --limit")
	w.Env = append(w.Env, "KEEL_LIMITS_BUDGET_USD=20")
	kt.Equal(t, "the failures", len(kt.JSON[threads.Mined](w, 1, "mine", "--model", "openai").Failures), 1)
	kt.Equal(t, "mined at the retry", kt.JSON[threads.Mined](w, 0, "mine", "--model", "openai").Mined, 1)
	kt.Contains(t, <-asked, "careful: Floats lose cents")
	mined := kt.JSON[ledger.Answer](w, 0, "why", "#2").Records[0]
	kt.Equal(t, "the record", fmt.Sprint(mined.ID, mined.Files, mined.Receipt), "decision:shop/cart#2[src/money.js] https://github.com/shop/cart/pull/2")

	w.Keel("decision", "reject", mined.ID)
	w.Sh("rm -r " + w.Home + "/memory; echo // >>src/bill.js")
	kt.JSON[engine.Ingested](w, 0, "ingest")
	kt.Equal(t, "what another clone would mine", kt.JSON[threads.Mined](w, 0, "mine", "--dry-run").Threads, 1)
	kt.Contains(t, w.Keel("call", "suggest_reviewers").Stdout, "@careful")
}

// unlucky is a suite whose one test fails as long as the file $LUCK has bytes, and takes one each time.
const unlucky = `echo '{"type": "module", "scripts": {"test": "node --test"}}' >package.json; echo 'export const a = 1' >a.js
cat >a.test.js <<END
import fs from "node:fs"; import test from "node:test"; import "./a.js"
test("is lucky", () => {
  const left = fs.readFileSync("LUCK", "utf8")
  if (left && fs.readFileSync("a.js", "utf8").includes("changed")) { fs.writeFileSync("LUCK", left.slice(1)); throw new Error("unlucky") }
})
END`

func TestOnlyAFlakeFromBeforeTheChangeIsDiscounted(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("npm"); err != nil {
		t.Skip("npm is not installed")
	}
	w := kt.New(t, unlucky)
	w.Env = append(w.Env, "KEEL_CONFINEMENT_ENABLED=false")
	w.Sh("sed -i.old 's|LUCK|" + w.Dir + "/luck|' a.test.js; rm *.old; git commit -qam luck; git checkout -qb work; echo // changed >>a.js; git commit -qam change")
	verdict := func(luck string, code int) string {
		w.Write("luck", luck)
		w.Sh("rm -rf " + w.Home + "/scratch/results")
		return reasonsOf(kt.JSON[check.Verdict](w, code, "verdict", "--base", "main"))
	}
	report := func(name, outcome string) string {
		return w.Write("ci/"+name, `<testsuites><testcase classname="test" name="is lucky">`+outcome+`</testcase></testsuites>`)
	}
	passed, failed := report("passed.xml", ""), report("failed.xml", "<failure/>")
	w.Write("ci/coverage.xml", "<coverage/>")
	kt.Equal(t, "new reports", kt.JSON[engine.Ingested](w, 0, "ci", w.Dir+"/ci").Reports.New, 2)
	kt.Equal(t, "new reports the second time", kt.JSON[engine.Ingested](w, 0, "ci", passed).Reports.New, 0)
	kt.Contains(t, w.Keel("ci", w.Write("torn.xml", "<testsuite><testcase name=")).Stderr, "no report was kept", "torn.xml")
	kt.Contains(t, verdict("x", 2), "the change may have made it flaky")
	flakes := kt.Decode[tools.FlakyOut](t, w.Keel("call", "flaky_tests").Stdout).Flakes
	kt.Equal(t, "the flakes' sources", fmt.Sprint(len(flakes), flakes[0].Source, flakes[1].Source), "2keelci")

	w.Keel("ci", passed, "--sha", "main")
	w.Keel("ci", failed, "--sha", "main")
	kt.Contains(t, verdict("xx", 0), "flaky warn", "is lucky")
	kt.Contains(t, verdict("xxxxxxxx", 2), "The change breaks")
}

func TestATurnCannotReportItsOwnTestRuns(t *testing.T) {
	w, c := start(t, wrongFile)
	report := w.Write("report.xml", `<testsuite><testcase name="t"><flakyFailure/></testcase></testsuite>`)
	id := c.Open(job(w.Agent(fmt.Sprintf(`KEEL_HOME=%s %s ci --project %s %s >"$W/said" 2>&1; echo "exit $?" >>"$W/said"; %s`, w.Home, kt.Binary(t), w.Repo, report, putRight))))
	c.Await(id, policy.Done)
	kt.Contains(t, w.Sh("cat "+w.Dir+"/said"), "keel: ", "exit 1")
	kt.Equal(t, "the flakes", len(kt.Call[tools.FlakyOut](c, "flaky_tests", `{}`).Flakes), 0)
	c.Do("ingest", `{"reports": ["`+report+`"]}`)
	kt.Equal(t, "the flakes that the supervisor reports", len(kt.Call[tools.FlakyOut](c, "flaky_tests", `{}`).Flakes), 1)
}
