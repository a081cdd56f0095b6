package planfile_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"keel/policy/plan"
	"keel/policy/plan/planfile"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	os.Exit(m.Run())
}

// text is made of what the format gives a meaning to, and of anything else.
func text() *rapid.Generator[string] {
	piece := rapid.OneOf(rapid.StringN(0, 3, -1), rapid.SampledFrom([]string{
		"|", `\`, "`", "```", "\n", "\r", " ", "~~", "<!--", "-->", "&amp;", "&#124;", "<br>", "</code>", "## Contracts", "Task 1", " — ", "-", "—", ".", ",", "*", "1. ",
		"check: ", "shape:", "countermeasure:", "PRE-MORTEM:", "Plan status: DRAFT", "Plan status: APPROVED", "rubric", "critical", "[P1]", "✅", "(2026-01-02)", "](", "word", "none",
	}))
	return rapid.Map(rapid.SliceOfN(piece, 1, 4), func(pieces []string) string { return strings.Join(pieces, "") })
}

func some[T any](t *rapid.T, g *rapid.Generator[T], most int) []T {
	return append([]T(nil), rapid.SliceOfN(g, 0, most).Draw(t, "list")...)
}

func anyPlan(t *rapid.T) plan.Plan {
	word, flag := func() string { return text().Draw(t, "text") }, func() bool { return rapid.Bool().Draw(t, "flag") }
	p := plan.Plan{Objective: word()}
	for _, r := range some(t, text(), 2) {
		p.Requirements = append(p.Requirements, plan.Requirement{Text: r, Date: rapid.SampledFrom([]string{"", "2026-03-04"}).Draw(t, "date")})
		p.Risks = append(p.Risks, plan.Risk{Cause: word(), Countermeasure: word()})
	}
	ids := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"1", "2", "7", "03", "a", "load-2"}), 1, 4, rapid.ID).Draw(t, "ids")
	for i, id := range ids {
		n := plan.Node{
			ID: id, Title: "t" + word(), Details: word(), Role: word(), Files: some(t, text(), 2), Verify: some(t, text(), 2), Rubric: some(t, text(), 3),
			Critical: flag(), ReadOnly: flag(), Approval: flag(), Task: "t" + word(),
		}
		if flag() {
			n.Title = word() + "t"
		}
		if i > 0 {
			n.Needs = some(t, rapid.SampledFrom(ids[:i]), 2)
		}
		if flag() {
			n.Contract = &plan.Contract{Out: some(t, text(), 2), Shape: word(), Check: word()}
		}
		for _, agent := range some(t, text(), 2) {
			n.Attempts = append(n.Attempts, plan.Attempt{Agent: agent, Model: word()})
		}
		p.Nodes = append(p.Nodes, n)
	}
	return p
}

func TestARenderedPlanParsesBack(t *testing.T) {
	if fields := reflect.TypeFor[plan.Node]().NumField() + reflect.TypeFor[plan.Plan]().NumField(); fields != 18 {
		t.Fatalf("a plan and a node have %d fields: give the new one a place in PLAN.md, and in anyPlan", fields)
	}
	// Other readers of the format split rows at every pipe, and take one file and one command from a contract.
	contract := regexp.MustCompile("^- Task \\d+ — OUT: `[^`]+`( — shape: .*)?( — check: `[^`]+`)?$")
	draft := regexp.MustCompile(`(?i)plan status:.*draft`)
	rapid.Check(t, func(t *rapid.T) {
		p, approved, marks := anyPlan(t), rapid.Bool().Draw(t, "approved"), map[string]planfile.Mark{}
		for _, n := range p.Nodes {
			marks[n.ID] = rapid.SampledFrom([]planfile.Mark{planfile.Todo, planfile.Doing, planfile.Done, planfile.Blocked}).Draw(t, "mark")
		}
		page := planfile.Render(p, approved, marks)
		f, err := planfile.Parse("PLAN.md", page)
		if err != nil || !reflect.DeepEqual(f.Plan, p) || f.Approved != approved || draft.Match(page) == approved || f.Check().Errors != nil {
			t.Fatalf("%v %v\n%s\n got %#v\nwant %#v", err, f.Check().Errors, page, f.Plan, p)
		}
		for _, r := range f.Rows {
			if r.Mark != marks[r.Node.ID] {
				t.Fatalf("task %s is %q in\n%s", r.Number, r.Mark, page)
			}
		}
		section := ""
		for line := range strings.SplitSeq(string(page), "\n") {
			if strings.HasPrefix(line, "## ") {
				section = line
			} else if line != "" && (section == "## Plan" && strings.Count(line, "|") != 7 || section == "## Contracts" && !contract.MatchString(line)) {
				t.Fatalf("other readers would refuse %q", line)
			}
		}
	})
}

func TestAnyTextIsReadOrRefused(t *testing.T) {
	lines := strings.Split(sample(t), "\n")
	rapid.Check(t, func(t *rapid.T) {
		page := strings.Join(rapid.SliceOf(rapid.OneOf(rapid.SampledFrom(lines), rapid.SampledFrom(lines[19:26]), text())).Draw(t, "lines"), "\n")
		f, err := planfile.Parse("PLAN.md", []byte(page))
		if err != nil && !strings.HasPrefix(err.Error(), "PLAN.md:") {
			t.Fatal(err)
		}
		if p, err := f.Runnable(); err == nil && (p.Check() != nil || f.Check().Errors != nil) {
			t.Fatalf("an unsound plan would run: %+v", p)
		}
	})
}

func TestASoundTableAlwaysRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, marks := plan.Plan{Objective: "o"}, map[string]planfile.Mark{}
		var ids []string
		for i := range rapid.IntRange(1, 10).Draw(t, "rows") {
			n := plan.Node{ID: fmt.Sprint("n", i), Title: "t", Verify: []string{"true"}}
			if i > 0 {
				n.Needs = some(t, rapid.SampledFrom(ids), 2)
				marks[n.ID] = rapid.SampledFrom([]planfile.Mark{planfile.Todo, planfile.Todo, planfile.Done}).Draw(t, "mark")
			}
			if rapid.Bool().Draw(t, "contract") {
				n.Contract = &plan.Contract{Out: []string{n.ID}}
			}
			p.Nodes, ids = append(p.Nodes, n), append(ids, n.ID)
		}
		p.Nodes = rapid.Permutation(p.Nodes).Draw(t, "order")
		f, _ := planfile.Parse("PLAN.md", planfile.Render(p, true, marks))
		run, err := f.Runnable()
		if err != nil {
			t.Fatal(err)
		}
		open := slices.DeleteFunc(slices.Clone(p.Nodes), func(n plan.Node) bool { return marks[n.ID] == planfile.Done })
		if len(run.Nodes) != len(open) || len(open) == len(p.Nodes) && p.Check() == nil && run.Hash() != p.Hash() {
			t.Fatalf("got %+v\nfrom %+v", run, p)
		}
		for i, n := range open {
			for _, need := range n.Needs {
				if slices.Contains(run.Nodes[i].Needs, need) == (marks[need] == planfile.Done) {
					t.Fatalf("%s needs %v, and in the table %v", n.ID, run.Nodes[i].Needs, n.Needs)
				}
			}
		}
	})
}

func TestProgressOnlyGrows(t *testing.T) {
	at := time.Date(2026, 3, 4, 9, 5, 0, 0, time.UTC)
	if got := string(planfile.Progress([]planfile.Entry{{At: at, Did: "Dumped\n## it", Next: "Load"}})); got != "\n## 2026-03-04 09:05\n- DID: Dumped ## it\n- DECIDED: —\n- BLOCKED: —\n- NEXT: Load\n" {
		t.Errorf("got %q", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		var entries []planfile.Entry
		for _, did := range rapid.SliceOfN(text(), 1, 4).Draw(t, "entries") {
			long := strings.Repeat(did+" ", 50)
			entries = append(entries, planfile.Entry{At: at, Did: long, Decided: long, Blocked: long, Next: long})
		}
		before, after := planfile.Progress(entries[:1]), planfile.Progress(entries)
		if err := planfile.Lost(before, []byte(strings.ReplaceAll(string(after), "\n", "\r\n"))); err != nil || len(strings.Fields(string(before))) >= 100 {
			t.Fatalf("%v in %s", err, after)
		}
		lines := strings.Split(strings.TrimSpace(string(before)), "\n")
		gone := rapid.IntRange(0, 4).Draw(t, "line")
		if planfile.Lost(before, []byte(strings.Join(slices.Delete(lines, gone, gone+1), "\n"))) == nil {
			t.Fatal("a lost line went unnoticed")
		}
	})
}
