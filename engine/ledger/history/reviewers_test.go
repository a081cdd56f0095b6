package history

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestReviewers(t *testing.T) {
	now := time.Now()
	by := func(name, email string, days int, files ...string) Commit {
		return Commit{Author: name, Email: email, Date: now.Add(-time.Duration(days) * 24 * time.Hour), Files: files}
	}
	moved := by("self", "self@example.com", 0, "src/b.go")
	moved.Renames = []string{"a.go", "src/b.go"}
	work := []Commit{
		moved, by("dependabot[bot]", "", 0, "src/b.go"), by("Abbot", "7+recent@users.noreply.github.com", 0, "a.go"), by("@recent", "", 0, "a.go"),
		by("old", "old@example.com", 180, "a.go"), by("old", "OLD@example.com", 180, "a.go"), by("elsewhere", "e@example.com", 0, "c.go"),
	}
	tree := fstest.MapFS{".github/CODEOWNERS": {Data: []byte("\ufeff* @all\r\n/src/ @shop/core # and @nobody\r\n")}}
	var got strings.Builder
	for _, r := range Reviewers(tree, work, []string{"src/b.go"}, now, "SELF@example.com") {
		fmt.Fprintln(&got, r.Name, r.Share, r.CodeOwner)
	}
	if want := "@shop/core 0 true\nAbbot 0.5 false\nold 0.25 false\n"; got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestCodeOwnersPatterns(t *testing.T) {
	for c, want := range map[[2]string]bool{
		{"*.js", "a/b.js"}: true, {"docs/*", "docs/a.md"}: true, {"docs/*", "docs/deep/a.md"}: false, {"apps/", "x/apps/a"}: true, {"/apps/", "x/apps/a"}: false,
		{"/apps/github", "apps/github/a"}: true, {"**/logs", "a/logs/b"}: true, {"apps/", "apps"}: false,
	} {
		if got := (owners{{c[0], "@x"}}).of(c[1]) != nil; got != want {
			t.Errorf("%s on %s: got %v", c[0], c[1], got)
		}
	}
}
