package gate

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/policy"
)

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 1, "protectedPath": []}`:                           `"protectedPaths"`,
		`{"version": 1, "RequireSimPass": false}`:                       `"requireSimPass"`,
		`{"version": 1, "protectedPaths": [{"glob": "a", "reson": 1}]}`: `"protectedPaths[0].reson"`,
		`{"version": 1, "upgrades": {"pined": []}}`:                     `"pinned"`,
		`{"version": 1, "requireSimPass": "yes"}`:                       "requireSimPass must be true or false",
		`{"version": 1, "maxBlastRadius": -1}`:                          "0 or more",
		`{"version": 1, "protectedPaths": [{}]}`:                        "needs a glob",
		`{"version": 2}`:                                                `"version": 1`,
		`{}`:                                                            `"version": 1`,
		`[]`:                                                            "must be an object",
		"{\n\"version\": 1,\n}":                                         "line 3",
		"":                                                              "line 1",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestParseRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		globs := map[reflect.Type]*rapid.Generator[any]{reflect.TypeFor[Glob](): rapid.SampledFrom([]Glob{"", "a/**", "*.go"}).AsAny()}
		p := rapid.MakeCustom[Policy](rapid.MakeConfig{Types: globs}).Draw(t, "policy")
		p.Version = 1
		data, err := json.MarshalIndent(p, "", " ")
		if err != nil {
			t.Skip("JSON has no such number")
		}
		got, err := Parse([]byte("\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n")))
		if (err == nil) != (p.validate() == nil) || err == nil && !reflect.DeepEqual(got, p) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestJudge(t *testing.T) {
	ran := func(result policy.Result) []policy.Evidence { return []policy.Evidence{{Result: result}} }
	for _, c := range []struct {
		keys  string
		facts Facts
		want  string
	}{
		{"", Facts{Evidence: ran(policy.Passed)}, "pass requireSimPass"},
		{"", Facts{}, "pass no-tests"},
		{"", Facts{Uncovered: []string{"a"}}, "warn no-tests"},
		{"", Facts{Evidence: ran(policy.Failed)}, "block requireSimPass"},
		{"", Facts{Evidence: ran(policy.NoTests)}, "block no-tests"},
		{"", Facts{Evidence: ran(policy.RunnerUnavailable)}, "block runner-unavailable"},
		{"", Facts{Evidence: ran(policy.EnvironmentError)}, "block environment-error"},
		{"", Facts{Unrunnable: []string{"a"}}, "block runner-unsupported"},
		{"", Facts{Evidence: ran(policy.Passed), Dropped: 1}, "block forbidTruncatedSim"},
		{"", Facts{Weakened: []string{"a"}}, "block forbidWeakenedChecks"},
		{"", Facts{Evidence: []policy.Evidence{{Result: policy.Failed, OnlyAtBase: true}}}, "warn base-failures"},
		{"", Facts{Evidence: []policy.Evidence{{Result: policy.Passed, Flaky: []string{"a"}}}}, "warn flaky"},
		{`, "requireSimPass": false`, Facts{Evidence: ran(policy.Failed)}, "warn requireSimPass"},
		{`, "requireSimPass": false`, Facts{Evidence: ran(policy.TimedOut)}, "block timed-out"},
		{`, "requireSimPass": false`, Facts{NotApplied: "no"}, "block apply-failed"},
		{`, "forbidTruncatedSim": false`, Facts{Dropped: 1}, "warn forbidTruncatedSim"},
		{`, "forbidWeakenedChecks": false`, Facts{Weakened: []string{"a"}}, "warn forbidWeakenedChecks"},
		{`, "forbidUncoveredChanges": true`, Facts{Uncovered: []string{"a"}}, "block forbidUncoveredChanges"},
		{`, "maxBlastRadius": 2`, Facts{BlastRadius: 2}, "pass no-tests"},
		{`, "maxBlastRadius": 0`, Facts{BlastRadius: 1}, "block maxBlastRadius"},
		{`, "protectedPaths": [{"glob": "./ui/"}]`, Facts{Protected: map[ProtectedPath][]string{{Glob: "ui/**"}: {"ui/a"}}}, "block protectedPaths"},
		{`, "forbiddenImports": [{"from": "ui/**", "to": "db/**"}]`, Facts{Forbidden: map[ForbiddenImport][]string{{From: "ui/**", To: "db/**"}: {"a"}}}, "block forbiddenImports"},
		{`, "forbiddenImports": [{"from": "ui/**", "to": "db/**"}]`, Facts{}, "pass no-tests"},
		{`, "warnOnForeignCode": true`, Facts{Foreign: []string{"a"}}, "warn warnOnForeignCode"},
		{`, "requireDecisionReview": true`, Facts{Decisions: []string{"a"}}, "warn requireDecisionReview"},
	} {
		p, err := Parse([]byte(`{"version": 1` + c.keys + "}"))
		if err != nil {
			t.Fatal(err)
		}
		c.facts.Changed = 1
		if verdict, reasons := p.Judge(c.facts); fmt.Sprint(verdict, " ", reasons[0].Rule) != c.want {
			t.Errorf("%s %+v: got %s %v, want %s", c.keys, c.facts, verdict, reasons, c.want)
		}
	}
}
