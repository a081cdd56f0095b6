package planfile_test

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"keel/policy/plan"
	"keel/policy/plan/planfile"
)

func sample(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/PLAN.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(t *testing.T, text string) planfile.File {
	t.Helper()
	f, err := planfile.Parse("PLAN.md", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func swap(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func replace(expression, with string) func(string) string {
	return func(s string) string { return regexp.MustCompile(expression).ReplaceAllString(s, with) }
}

func TestAPlanAsPeopleTypeIt(t *testing.T) {
	want := plan.Plan{
		Objective:    "Orders live in the new database.",
		Requirements: []plan.Requirement{{Text: "No order is lost", Date: "2026-03-01"}, {Text: "The shop stays open during the move", Date: "2026-03-02"}},
		Nodes: []plan.Node{
			{ID: "1", Title: "Dump", Verify: []string{"make dump"}, Contract: &plan.Contract{Out: []string{"a.csv"}, Shape: "ids", Check: "head -1 a.csv | grep -q id"}},
			{ID: "2", Title: "Docs", Rubric: []string{"Names each table", "Has a way back", "Fits one page"}, Contract: &plan.Contract{Out: []string{"b.md"}}},
			{ID: "3", Title: "Load", Needs: []string{"1", "2"}, Verify: []string{"make test | tee log"}, Critical: true},
		},
		Risks: []plan.Risk{{Cause: "The dump is stale", Countermeasure: "dump again before the load"}},
	}
	for name, change := range map[string]func(string) string{
		"clean":        swap(),
		"BOM and CRLF": func(s string) string { return "\ufeff" + swap("\n", "\r\n")(s) },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
		"letter case":       swap("Plan status: APPROVED", "plan STATUS:** approved", "Depends on", "DEPENDS ON", "Contracts", "CONTRACTS", "Task", "task", "OUT", "out", "[P1]", "[p1]", "critical", "Critical"),
		"blank rows":        swap("| 2 |", "\n| | | | | | |\n| 2 |"),
		"a title above":     swap("| # |", "Tasks for March\n| # |"),
		"a heading between": swap("| 3 |", "\n### Later\n\n| 3 |"),
		"a bare pipe":       swap(`\|`, "|"),
		"no outer pipes":    replace(`(?m)^\| ?| ?\|$`, ""),
		"words for marks":   swap("✅ done", "Done", "🔄", "in-progress", "⬜ todo", "To do"),
		"numbers dressed":   swap("| 1 |", "| 01. |", "| 2 |", "| **2** |", "1, 2", "#1 and #2"),
		"plain dashes":      swap("—", "-", "\n- ", "\n* "),
		"wide spaces":       swap("| Dump |", "|\u00a0Dump\t|", "1, 2", "1,\u00a02"),
		"other language":    swap("Task | Status | Depends on | Verification | Notes", "Compito | Stato | Dipende da | Verifica | Note"),
		"moved columns":     replace(`(?m)^(\|[^|]*\|)([^|]*\|)([^|]*\|)`, "$1$3-|$2"),
		"other tables":      swap("## Decisions", "| # | Cost |\n|-|-|\n| 1 | 5 |\n\n```\n| 9 | Example | ⬜ | — | `x` | |\n```\n## Decisions"),
	} {
		t.Run(name, func(t *testing.T) {
			f := parse(t, change(sample(t)))
			if !reflect.DeepEqual(f.Plan, want) || !f.Approved {
				t.Errorf("approved %v\n got %+v\nwant %+v", f.Approved, f.Plan, want)
			}
			var rows []string
			for _, r := range f.Rows {
				rows = append(rows, fmt.Sprint(r.Number, ":", r.Mark, ":", r.Group, ":", r.Removed))
			}
			if got := strings.Join(rows, " "); got != "1:done:P1:false 2:in progress:P1:false 3:::false 4:::true" {
				t.Errorf("rows: %s", got)
			}
			if report := f.Check(); !reflect.DeepEqual(report, planfile.Report{Waves: [][]string{{"1", "2"}, {"3"}}}) {
				t.Errorf("report: %+v", report)
			}
		})
	}
}

func TestOnlyAPlainApprovalCounts(t *testing.T) {
	for _, status := range []string{"Plan status: draft", "Plan status: NOT APPROVED", "Plan status: APPROVED draft", "Plan status: to be approved", "", "Plan status: APPROVED\nPlan status: DRAFT"} {
		if parse(t, swap("**Plan status: APPROVED (2026-03-04)**", status)(sample(t))).Approved {
			t.Errorf("%q is approved", status)
		}
	}
}

func TestProblemsHaveFileLineAndCause(t *testing.T) {
	for _, c := range [][3]string{
		{" | critical |", " |", "error PLAN.md:24: task 3 has 5 cells"},
		{"| Load |", "| Load | check |", "error PLAN.md:24: task 3 has 7 cells"},
		{"| 3 |", "| 3a |", `error PLAN.md:24: a task's number is a whole number, not "3a"`},
		{"| 3 |", "| 2 |", "error PLAN.md:24: task 2: line 23 has the same number"},
		{"1, 2", "1-2", `error PLAN.md:24: task 3 depends on "1-2"`},
		{"1, 2", "3", "error PLAN.md:24: task 3: it depends on itself"},
		{"1, 2", "9", `error PLAN.md:24: task 3: it needs "9", which is not in the plan`},
		{"1, 2", "4", "error PLAN.md:24: task 3: it depends on task 4, which is removed"},
		{"🔄 | —", "🔄 | 3", "error PLAN.md:23: there is a cycle"},
		{"🔄 | —", "🔄 | 1", "error PLAN.md:23: task 2: it depends on task 1, but both are in [P1]"},
		{"`make dump`", "—", "error PLAN.md:22: task 1: it has no verification"},
		{"- Task 2 — OUT: `b.md`", "", "error PLAN.md:23: task 2: it is in [P1], so it needs a line"},
		{"`b.md`", "b.md", "error PLAN.md:30: this contract cannot be read"},
		{"`head -1 a.csv | grep -q id`", "true", "error PLAN.md:29: this contract cannot be read"},
		{"Task 2 — OUT", "Task 7 — OUT", "error PLAN.md:30: this contract is for task 7, which is not"},
		{"Task 2 — OUT", "Task 4 — OUT", "error PLAN.md:30: this contract is for task 4, which is removed"},
		{"DRAFT -->", "DRAFT", "error PLAN.md:4: this hides the rest of the file"},
		{"Orders live", "Caf\xe9", "error PLAN.md:9: it is not UTF-8"},
		{"| Status ", "", "error PLAN.md:20: the table lacks a column"},
		{"⬜ todo", "✅", "warning PLAN.md:24: task 3: it is done, but task 2"},
		{"⬜ todo", "✅", "warning PLAN.md:24: task 3: it is critical and done, but"},
		{"⬜ todo", "🔄", "warning PLAN.md:24: task 3: it is in progress, and so is task 2"},
		{"⬜ todo", "nearly done", `warning PLAN.md:24: task 3: the status "nearly done" is read as todo`},
		{"below) | [P1]", "below) | ", "warning PLAN.md:22: task 1: it is alone in [P1]"},
		{"log` |", "log` fails |", "warning PLAN.md:24: keel cannot run task 3: its verification"},
		{"## Rubrics", "## Other", "warning PLAN.md:23: keel cannot run task 2: it has no rubric"},
		{"`b.md`", "`../b.md`", `warning PLAN.md:23: keel cannot run task 2: "../b.md" is not a path inside`},
	} {
		f, err := planfile.Parse("PLAN.md", []byte(strings.Replace(sample(t), c[0], c[1], 1)))
		got := fmt.Sprint("error ", err)
		if err == nil {
			report := f.Check()
			got = strings.ReplaceAll("\n"+report.Errors.Error(), "\n", "\nerror ") + strings.ReplaceAll("\n"+report.Warnings.Error(), "\n", "\nwarning ")
			if strings.HasPrefix(c[2], "warning") && report.Errors != nil {
				t.Errorf("%q fails the graph: %v", c[1], report.Errors)
			}
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("%q as %q: got %s\nwant %s", c[0], c[1], got, c[2])
		}
	}
}

func TestTheLimitOnTasks(t *testing.T) {
	var table strings.Builder
	for i := range plan.MaxNodes {
		fmt.Fprintf(&table, "| %d | Step | ⬜ | — | `true` | |\n", i+1)
	}
	if p, err := parse(t, table.String()).Runnable(); err != nil || len(p.Waves()) != plan.MaxNodes {
		t.Errorf("at the limit: %d waves, %v", len(p.Waves()), err)
	}
	_, err := planfile.Parse("PLAN.md", []byte(table.String()+"| 2001 | Step | ⬜ | — | `true` | |\n"))
	if err == nil || !strings.HasPrefix(err.Error(), "PLAN.md:2001: the plan has more than 2000 tasks") {
		t.Errorf("past the limit: %v", err)
	}
}

func TestWhatASessionRuns(t *testing.T) {
	f := parse(t, "| 1 | A | ✅ | — | by eye | |\n| 2 | B | ⬜ | 1 | `b` | use v2 |\n| 3 | C | ⬜ | — | `c` | [P1] |\n| 4 | D | ⛔ | — | `d` | |\n"+
		"| 5 | E | ⬜ | — | `e` | [P1] |\n| 6 | F | ⬜ | 3 | `f` | |\n## Contracts\n- Task 3 — OUT: `c`\n- Task 5 — OUT: `e`\n")
	waves := func(p plan.Plan, err error) string { return fmt.Sprint(p.Waves(), err) }
	for want, got := range map[string]string{
		"[[2] [3 5] [4] [6]] <nil>":            waves(f.Runnable()),
		"[[2] [3 5]] <nil>":                    waves(f.Ready("")),
		"[[3 5]] <nil>":                        waves(f.Ready("p1")),
		"[] PLAN.md: no task in [P2] is ready": waves(f.Ready("P2")),
	} {
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if p, _ := f.Runnable(); p.Nodes[0].Details != "Notes: use v2" {
		t.Errorf("the notes do not reach the agent: %+v", p.Nodes[0])
	}
}

func TestALongRowOfOpenTagsIsRefused(t *testing.T) {
	_, err := planfile.Parse("PLAN.md", []byte("| 1 | "+strings.Repeat("<code> `` |", 50_000)))
	if err == nil || !strings.HasPrefix(err.Error(), "PLAN.md:1: task 1 has") {
		t.Error(err)
	}
}
