package disk

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"keel/engine/code/graph"
	"keel/engine/code/wire"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

// mirror is what a reader of the reported changes believes the checkout to hold.
type mirror struct {
	name     string
	checkout *Checkout
	contents map[string]string
}

func (m *mirror) refresh(t *testing.T) {
	t.Helper()
	found, err := m.checkout.Refresh(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, edit := range found.Edits() {
		if delete(m.contents, edit.Path); edit.Type != graph.Absent {
			m.contents[edit.Path] = content(m.checkout.repo.Root, edit.Path, edit.Type)
		}
	}
}

func content(root, path string, kind graph.Type) string {
	if kind == graph.Submodule {
		return "repository"
	}
	data, err := Reader(root)(path, kind, nil)
	return fmt.Sprint(kind, string(data), err)
}

// askGit lists the files as git sees them.
func askGit(t *testing.T, repo *workspace.Repo) map[string]string {
	t.Helper()
	out, err := repo.Git(t.Context(), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		t.Fatal(err)
	}
	contents := map[string]string{}
	for _, path := range strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }) {
		full := filepath.Join(repo.Root, path)
		info, err := os.Lstat(full)
		switch dir, _ := filepath.EvalSymlinks(filepath.Dir(full)); {
		case err != nil || dir != filepath.Dir(full):
		case strings.HasSuffix(path, "/"):
			contents[strings.TrimSuffix(path, "/")] = content(repo.Root, path, graph.Submodule)
		case info.Mode().IsRegular():
			contents[path] = content(repo.Root, path, graph.Regular)
		case !info.IsDir():
			contents[path] = content(repo.Root, path, graph.Symlink)
		}
	}
	return contents
}

// randomStep is a shell command. Many fail, which is as good a step as any.
func randomStep(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	dir := func() string { return pick("a", "b", "a/b", "a/b/c", "b/a") }
	file := func() string { return pick(".", dir(), dir()) + "/" + pick("x", "y.log", "b", "':é z'") }
	write := fmt.Sprintf("printf %03d >", random.IntN(1000))
	return pick(
		"mkdir -p "+dir(), "mkdir -p "+dir()+"; "+write+file(), write+file(), write+file(), write+file(),
		"rm -rf "+pick(dir(), file()), "mv "+dir()+" "+dir(), "mv "+file()+" "+file(), "mv a t; mv b a; mv t b",
		"ln -sfn "+pick("x", "b", ".")+" "+file(), "git add -f "+file(), "git rm -rq --cached .",
		"echo '"+pick("*.log", "b/", "*", "!y.log", "x", "")+"' > "+pick(".gitignore", dir()+"/.gitignore", ".git/info/exclude"),
		// The size and the modification time stay as they were.
		"touch -r a/x .git/then; "+write+"a/x; touch -r .git/then a/x",
	)
}

func TestRefreshAgreesWithGit(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			dir := gittest.New(t, "mkdir a; echo 1 > a/x")
			repo, err := workspace.Open(t.Context(), dir, gittest.Env())
			if err != nil {
				t.Fatal(err)
			}
			mirrors := []*mirror{{name: "stat"}, {name: "watched"}, {name: "cached"}}
			for _, m := range mirrors {
				m.checkout, m.contents = New(repo), map[string]string{}
			}
			mirrors[1].checkout.Watch()
			defer mirrors[1].checkout.Close()

			random, history := rand.New(rand.NewPCG(seed, 1)), ""
			for range 60 {
				steps := "{ " + randomStep(random) + "; " + randomStep(random) + "; } 2>/dev/null || true\n"
				gittest.Sh(t, dir, steps)
				history += steps
				want := askGit(t, repo)
				for _, m := range mirrors {
					if m.refresh(t); !maps.Equal(m.contents, want) {
						t.Fatalf("%s%s: got %q, want %q", history, m.name, m.contents, want)
					}
				}
				var w wire.Writer
				mirrors[2].checkout.Encode(&w)
				mirrors[2].checkout = Decode(&wire.Reader{Rest: string(w.Bytes)}, repo)
			}
		})
	}
}

func TestRefreshSeesWhatNoEventReports(t *testing.T) {
	outside := filepath.Join(gittest.Dir(t), "outside")
	dir := gittest.New(t, "mkdir a; echo 1 > a/x; ln a/x "+outside+"; mkdir b; git -C b init -q; git -C b commit -q --allow-empty -m b")
	repo, err := workspace.Open(t.Context(), dir, gittest.Env())
	if err != nil {
		t.Fatal(err)
	}
	m := mirror{checkout: New(repo), contents: map[string]string{}}
	m.checkout.Watch()
	defer m.checkout.Close()
	m.refresh(t)
	m.refresh(t)
	gittest.Sh(t, dir, "echo 2 > "+outside)
	m.refresh(t)
	if got := slices.Sorted(maps.Values(m.contents)); !slices.Equal(got, []string{"12\n<nil>", "repository"}) {
		t.Errorf("after a write through a hard link: %q", m.contents)
	}
}

func TestAStampVouchesOnlyOnceTheClockHasMovedOn(t *testing.T) {
	for _, c := range []struct {
		nanoseconds int64
		age         time.Duration
		vouches     bool
	}{{5, time.Millisecond, false}, {5, time.Second, true}, {0, time.Second, false}, {0, time.Minute, true}, {5, -time.Hour, false}} {
		changed := time.Unix(1e9, c.nanoseconds)
		st := unix.Stat_t{Ctim: unix.NsecToTimespec(changed.UnixNano())}
		if got := newStamp(&st, changed.Add(c.age)).vouchesFor(newStamp(&st, changed.Add(24*time.Hour))); got != c.vouches {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
