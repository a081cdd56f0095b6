package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/policy"
	"keel/policy/gate"
)

func TestRanges(t *testing.T) {
	for _, c := range []struct{ ranges, in, out string }{
		{"^1.2.3", "1.2.3 1.10.0", "1.2.2 2.0.0 11.0.0"},
		{"^0.2.3", "0.2.9", "0.3.0 0.20.0"},
		{"^0.0.3", "0.0.3", "0.0.4 0.0.30"},
		{"~1.2", "1.2.0 1.2.9", "1.3.0 1.20.0"},
		{">= 0.10", "0.10.0 v26.10.0", "0.8.0"},
		{"^14.18.0 || >=16 <19", "14.20.1 18.9.9", "14.17.0 15.0.0 19.0.0"},
		{"1.x", "1.0.0 1.9.0", "2.0.0"},
		{"1.2 - 2", "1.2.0 2.9.0", "1.1.9 3.0.0"},
		{">1", "2.0.0", "1.9.0"},
		{"*", "0.0.1", ""},
		{"2.0.0-rc.1", "2.0.0-rc.1", "2.0.0"},
	} {
		for version := range strings.FieldsSeq(c.in + " " + c.out) {
			if want := strings.Contains(" "+c.in+" ", " "+version+" "); allows(c.ranges, version) != want {
				t.Errorf("%s allows %s: want %v", c.ranges, version, want)
			}
		}
	}
	for pair, want := range map[string]gate.Jump{"1.9.0 2.0.0": gate.Major, "0.1.0 0.2.0": gate.Major, "v1.1.0 v1.2.0": gate.Minor, "2024.01 2024.1.2": gate.Patch, "1.0.0 latest": gate.Unknown} {
		if from, to, _ := strings.Cut(pair, " "); jumpOf(from, to) != want {
			t.Errorf("%s: got %s", pair, jumpOf(from, to))
		}
	}
}

func TestMembersOfAWholeImport(t *testing.T) {
	for line, want := range map[string]string{
		"var send = require('send')": "[mime]", "import * as send from 'send'": "[mime]", "import send": "[mime]", "import a.b as send": "[mime]", "import { other } from 'send'": "[]",
	} {
		if got := fmt.Sprint(membersUsed(line, "x = send.mime; res.send.call(); require('./send.js')")); got != want {
			t.Errorf("%s: got %s", line, got)
		}
	}
}

func TestChangelogHoldsOnlyTheCrossedVersions(t *testing.T) {
	headings := []string{"## %s", "# [%s](https://example.com/compare/v0.1.0) (2024-01-01)", "%s / 2024-01-01\n=====", "### v%s", "Version %s\n-----", "## pkg@%s", "%s (2024-01-01)"}
	rapid.Check(t, func(t *rapid.T) {
		heading, end := rapid.SampledFrom(headings).Draw(t, "heading"), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
		from := rapid.IntRange(1, 11).Draw(t, "from")
		to := rapid.IntRange(from+1, 12).Draw(t, "to")
		var text strings.Builder
		text.WriteString("\ufeff")
		for major := 12; major > 0; major-- {
			fmt.Fprintf(&text, heading+"\n\n### Changes\n\n- item(%d)\n```sh\n# 99.0.0\n```\n\n", fmt.Sprint(major, ".0.0"), major)
		}
		got := pick(crossed("CHANGELOG.md", strings.ReplaceAll(text.String(), "\n", end), policy.Bump{From: fmt.Sprint(from, ".0.0"), To: fmt.Sprint(to, ".0.0")}), nil, sliceBytes)
		for major := 1; major <= 12; major++ {
			if strings.Contains(got, fmt.Sprintf("item(%d)", major)) != (major > from && major <= to) {
				t.Fatalf("version %d in:\n%s", major, got)
			}
		}
	})
	guide := "# Migration Guide (v5.0.0)\nnew\n## Details\nmore\n# From v3 to v4\nold\n"
	if got := pick(crossed("MIGRATION.md", guide, policy.Bump{From: "v4.5.2", To: "v5.4.0"}), nil, 500); !strings.HasSuffix(got, "new\nmore") {
		t.Errorf("the guide is cut to:\n%s", got)
	}
	long := "## 2.0.0\n" + strings.Repeat("- Something else is new.\n", 1000) + "- parseAll takes a list.\n"
	if got := pick(crossed("CHANGELOG.md", long, policy.Bump{From: "1.0.0", To: "2.0.0"}), []string{"parseAll"}, 500); !strings.Contains(got, "parseAll") || len(got) > 600 {
		t.Errorf("the used symbol is not kept within the budget:\n%s", got)
	}
}
