package adr

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestBothFormsAsPeopleSaveThem(t *testing.T) {
	for sample, alternatives := range map[string]string{"nygard.md": "[]", "madr.md": "[Floats]"} {
		data, _ := os.ReadFile("testdata/" + sample)
		clean := string(data)
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		for form, text := range map[string]string{
			"clean": clean, "Windows": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": wide,
			"capitals":   strings.NewReplacer("## Decision", "## DECISION", "ccepted", "CCEPTED").Replace(clean),
			"underlined": strings.NewReplacer("## Context\n", "Context\n-------\n", "## Status\n", "Status\n---\n").Replace(clean),
		} {
			r, err := parse([]byte(text))
			got := fmt.Sprintln(err, r.Choice, r.Status, r.CreatedAt, r.Alternatives, r.Problem)
			want := "<nil> Keep money in whole cents active 2025-02-01T00:00:00Z " + alternatives + " Floats lost a cent at the café’s till, in `src/money.ts`.\n"
			if got != want || !strings.Contains(r.Rationale, "cents in integers") || !strings.Contains(r.Rationale, "No fractions") {
				t.Errorf("%s, %s: got %s%s", sample, form, got, r.Rationale)
			}
		}
	}
}

func TestStatuses(t *testing.T) {
	for status, want := range map[string]string{
		"": "active", "* Status: Accepted": "active", "**Status:** deprecated": "superseded", "| Status | Rejected |": "rejected",
		"## Status\nAccepted\n\nSuperseded by [5](5.md)": "superseded", "## Status\n~~Accepted~~ superseded by ADR-5": "superseded",
		"Status: Proposed": "not decided", "Status: parked": "is none of", "## Status: Rejected": "rejected", "Status: not accepted": "is none of",
		"## Status\nProposed\n\nSupersedes [3](3.md)": "not decided", "## Status\nAmends [3](3.md)": "active",
	} {
		r, err := parse([]byte("# Title\n" + status + "\n## Decision\nSo."))
		if got := fmt.Sprint(r.Status, err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", status, got, want)
		}
	}
}
