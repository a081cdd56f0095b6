package workspace_test

import (
	"testing"

	"keel/config/scrub"
	"keel/engine/workspace"
)

func TestCleanFindsASecretWhereverACommitAddsIt(t *testing.T) {
	const secret = "leak-0f1e2d3c4b5a"
	scrub.Hide("LEAK", secret)
	const commit = `; git add -A; git commit -qm Change`
	for _, c := range []struct{ name, script, found string }{
		{"a line that looks like a header", `printf '++ b/x\ncommit 1\n@@ %s' $S >a` + commit, "LEAK in a (commit"},
		{"taken out again", `echo $S >a` + commit + `; echo a >a` + commit, "LEAK in a (commit"},
		{"a name", `touch $S` + commit, "LEAK in a file's name"},
		{"a message", `git commit -q --allow-empty -m "Subject" -m "diff --git $S"`, "LEAK in the message"},
		{"hidden by settings", `git config diff.x.textconv true; git config log.showRoot false; git config diff.outputIndicatorNew x; echo 'a diff=x' >.gitattributes; echo $S >a` + commit, "LEAK in a (commit"},
		{"across two reads of a long line", `{ head -c 9437175 /dev/zero; echo $S; } >big` + commit, "LEAK in big"},
		{"a merge's own edit", `git checkout -qb side; echo x >b` + commit + `; git checkout -q -; echo y >a` + commit + `; git merge -q --no-commit side; echo $S >>b` + commit, "LEAK in b"},
		{"in the base, and moved", `git mv old new; echo more >>new` + commit, ""},
		{"in the base, and deleted", `git rm -q old` + commit, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			base := f.user(`printf '%s\n' ` + secret + ` 1 2 3 >old` + commit + `; git rev-parse HEAD`)
			f.user("S=" + secret + "; " + c.script)
			if err := f.Clean(t.Context(), base, "HEAD"); c.found == "" {
				ok(t, err)
			} else {
				is(t, err, workspace.ErrHoldsSecret)
				mentions(t, err, c.found)
			}
		})
	}
}
