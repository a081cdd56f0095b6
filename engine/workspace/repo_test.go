package workspace_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

func TestOpen(t *testing.T) {
	t.Parallel()
	dir := gittest.Dir(t)
	gittest.Sh(t, dir, "git init -q --bare bare; git init -q fresh")
	for _, name := range []string{".", "missing", "bare"} {
		_, err := workspace.Open(t.Context(), filepath.Join(dir, name), gittest.Env())
		is(t, err, workspace.ErrNotRepository)
	}
	_, err := workspace.Open(t.Context(), dir, []string{"PATH=/nonexistent"})
	mentions(t, err, "install git")

	// A git hook that starts keel passes on its own repository.
	fresh := filepath.Join(dir, "fresh")
	repo, err := workspace.Open(t.Context(), fresh, append(gittest.Env(), "GIT_DIR="+filepath.Join(dir, "bare")))
	ok(t, err)
	equal(t, "common folder", repo.CommonDir, filepath.Join(fresh, ".git"))
	_, _, err = repo.Head(t.Context())
	is(t, err, workspace.ErrNoCommit)

	gittest.Sh(t, fresh, "echo x >new")
	snapshot, err := repo.Snapshot(t.Context())
	ok(t, err)
	equal(t, "snapshot before any commit", gittest.Sh(t, fresh, "git ls-tree --name-only "+snapshot.ID+"; git ls-files"), "new")
}

func TestHeadAndResolve(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, c := range []struct{ script, branch string }{{"touch HEAD; git tag -am v1 v1", "main"}, {"git checkout -q --detach", ""}} {
		f.user(c.script)
		head, branch, err := f.Head(t.Context())
		ok(t, err)
		equal(t, "head", head.ID+"\n"+head.Tree, f.user("git rev-parse main main^{tree}"))
		equal(t, "branch", branch, c.branch)
	}
	for _, ref := range []string{"main", "v1", "HEAD~0", f.base.ID[:8]} {
		commit, err := f.Resolve(t.Context(), ref)
		ok(t, err)
		equal(t, ref, commit, f.base)
	}
	for _, ref := range []string{"", "--all", "--output=x", "main..main", "main\nmain", "a commit 5", "HEAD:a", f.base.Tree} {
		_, err := f.Resolve(t.Context(), ref)
		is(t, err, workspace.ErrUnknownRef)
	}
}

func TestSnapshotAndUncommittedTouchNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	clean, err := f.Snapshot(t.Context())
	ok(t, err)
	equal(t, "snapshot of a clean checkout", clean, f.base)

	f.user(`echo staged >a; git add a; echo later >a; git mv b moved; mkdir n; echo x >'n/é "x"'; echo x >x.log; touch dir/c
		git config status.showUntrackedFiles no`)
	before := f.state()
	files, err := f.Uncommitted(t.Context())
	ok(t, err)
	equal(t, "uncommitted", files, []string{"a", "b", "moved", `n/é "x"`})
	snapshot, err := f.Snapshot(t.Context())
	ok(t, err)
	equal(t, "changes", f.changed(snapshot), `M a, D b, A moved, A "n/é \"x\""`)
	equal(t, "content and parent", f.user("git show "+snapshot.ID+":a; git rev-parse "+snapshot.ID+"^"), "later\n"+f.base.ID)
	equal(t, "the user's checkout", f.state(), before)
}

func TestFiles(t *testing.T) {
	t.Parallel()
	f := openFixture(t, gittest.New(t, baseFiles+`; echo x >'dir/é x'; echo x >dir.txt`))
	f.user("echo uncommitted >a")
	files, err := f.Files(t.Context(), f.base.ID)
	ok(t, err)
	equal(t, "names", files.Names(), []string{".gitignore", "a", "b", "dir.txt", "dir/c", "dir/é x"})
	ok(t, fstest.TestFS(files, files.Names()...))

	files, err = f.Files(t.Context(), f.work(`ln -s ../a dir/up; ln -s dir alias; ln -s loop loop; ln -s /a absolute; ln -s ../a outside`).ID)
	ok(t, err)
	for _, name := range []string{"a", "dir/up", "alias/up"} {
		data, err := fs.ReadFile(files, name)
		ok(t, err)
		equal(t, name, string(data), "a\n")
	}
	for _, name := range []string{"missing", "a/x", "loop", "absolute", "outside"} {
		_, err := fs.ReadFile(files, name)
		is(t, err, fs.ErrNotExist)
	}
	contents, err := files.ReadAll([]string{"a", "dir", "dir/up", "missing"})
	ok(t, err)
	equal(t, "the plain files", contents, map[string][]byte{"a": []byte("a\n")})
	_, err = f.Files(t.Context(), "--help")
	is(t, err, workspace.ErrUnknownRef)
}

func TestChangesAndDiff(t *testing.T) {
	t.Parallel()
	f := openFixture(t, gittest.New(t, baseFiles+`; seq 50 >long; printf 'x\r\n\r\n' >crlf; echo '* diff=upper' >.gitattributes`))
	commit := f.work(`printf 'x \ny' >a; rm b; mv long ':lo ng'; echo 51 >>':lo ng'; printf '\0\1' >"$(printf 'bin\tary')"; printf 'y\r\n' >>crlf; ln -sf ../a dir/c`)
	f.user(`for setting in diff.noprefix=true color.ui=always diff.external=false diff.context=0 diff.renames=false diff.upper.textconv=false apply.whitespace=error; do
		git config ${setting%=*} ${setting#*=}; done`)
	changes, err := f.Changes(t.Context(), f.base.ID, commit.ID)
	ok(t, err)
	equal(t, "changes", changes, []workspace.Change{
		{Path: ":lo ng", OldPath: "long", Status: workspace.Renamed, Added: 1},
		{Path: "a", Status: workspace.Modified, Added: 2, Deleted: 1},
		{Path: "b", Status: workspace.Deleted, Deleted: 1},
		{Path: "bin\tary", Status: workspace.Added},
		{Path: "crlf", Status: workspace.Modified, Added: 1},
		{Path: "dir/c", Status: workspace.Modified, Added: 1, Deleted: 1},
	})

	var out bytes.Buffer
	ok(t, f.Diff(t.Context(), f.base.ID, commit.ID, &out))
	patch, before := out.String(), f.state()
	for name, saved := range map[string]string{
		"as written": patch, "BOM": "\ufeff" + patch, "CRLF": strings.ReplaceAll(patch, "\n", "\r\n"), "trimmed": strings.TrimSpace(patch),
	} {
		applied, err := f.Apply(t.Context(), "main", []byte(saved))
		ok(t, err)
		equal(t, name, applied.Tree, commit.Tree)
	}
	equal(t, "the user's checkout", f.state(), before)

	file := filepath.Join(t.TempDir(), "patch")
	ok(t, os.WriteFile(file, out.Bytes(), 0o600))
	equal(t, "git apply", f.user("git apply --whitespace=nowarn --index "+file+"; git write-tree"), commit.Tree)

	for _, bad := range []string{patch, "prose", "--- /dev/null\n+++ b/../x\n@@ -0,0 +1 @@\n+x\n"} {
		_, err = f.Apply(t.Context(), commit.ID, []byte(bad))
		is(t, err, workspace.ErrDoesNotApply)
	}
}
