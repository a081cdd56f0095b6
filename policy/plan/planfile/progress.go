package planfile

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"keel/policy"
)

// ProgressHeading starts a PROGRESS.md.
const ProgressHeading = "# PROGRESS\n"

// Entry is one checkpoint of PROGRESS.md.
type Entry struct {
	At                          time.Time
	Did, Decided, Blocked, Next string
}

// mostWords in each of the four parts keeps an entry under a hundred.
const mostWords = 22

// Progress writes entries, each after a blank line, so that more of them only make the text longer. Times are UTC.
func Progress(entries []Entry) []byte {
	brief := func(text string) string {
		all := strings.Fields(policy.Visible(text))
		if len(all) > mostWords {
			all = append(all[:mostWords-1], "…")
		}
		return cmp.Or(escape(policy.Headline(strings.Join(all, " "), 300)), "—")
	}
	var text []byte
	for _, e := range entries {
		text = fmt.Appendf(text, "\n## %s\n- DID: %s\n- DECIDED: %s\n- BLOCKED: %s\n- NEXT: %s\n",
			e.At.UTC().Format("2006-01-02 15:04"), brief(e.Did), brief(e.Decided), brief(e.Blocked), brief(e.Next))
	}
	return text
}

// Lost is an error that names the first line of a PROGRESS.md that a later version lacks, or has out of order.
func Lost(before, after []byte) error {
	rest := lines(after)
	for i, line := range lines(before) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		for len(rest) > 0 && strings.TrimSpace(rest[0]) != line {
			rest = rest[1:]
		}
		if len(rest) == 0 {
			return Problems{{ProgressName, i + 1, fmt.Sprintf("the log only grows, and this line is gone or changed: %q. Put it back, and add a new entry", policy.Headline(line, 80))}}
		}
		rest = rest[1:]
	}
	return nil
}
