package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// cell is a user's home with keel's in it, and a child's limits there.
func cell(t testing.TB) (home string, c *Confinement) {
	if missing := Available().Missing; missing != "" {
		t.Skip(missing)
	}
	home, _ = filepath.EvalSymlinks(t.TempDir())
	setUp := shell(`mkdir -p state/keel/store state/keel/work state/keel/other state/keel/files cache project cli
		for dir in . state state/keel/store state/keel/other state/keel/files project cli; do echo text >$dir/file; done
		ln -s state/keel/store link; ln -s ../project cache/planted`)
	setUp.Dir = home
	if _, err := Output(t.Context(), setUp); err != nil {
		t.Fatal(err)
	}
	return home, &Confinement{
		Hide: []string{home + "/state/keel"}, Read: []string{home + "/state/keel/files"}, TempIn: home + "/state/keel/tmp",
		Write: []string{home + "/state/keel/work", home + "/cache", home + "/cache/planted", home + "/missing"}, Locks: []string{home + "/cli"},
	}
}

func confined(t *testing.T, c *Confinement, dir, command string) (string, error) {
	spec := shell(command)
	spec.Dir, spec.Confine = dir, c
	out, err := Output(t.Context(), spec)
	return strings.TrimSpace(string(out)), err
}

func TestConfinement(t *testing.T) {
	home, c := cell(t)
	for command, allowed := range map[string]bool{
		"cat file state/file project/file state/keel/files/file; ls / . state":                  true,
		"cd state/keel/work; mkdir d; echo x >f; mv f d; ln -s d l; mkfifo p; cat d/f; rm -r d": true,
		`echo x >cache/f; mv cache/f "$TMPDIR"; cat "$TMPDIR/f" >/dev/null; echo >/dev/stderr`:  true,
		"mkdir cli/lock; rmdir cli/lock": true,
		"sleep 9 & kill $!":              true,

		"cat state/keel/store/file":                false,
		"cat state/keel/other/file":                false,
		"cat link/file":                            false,
		"ln state/keel/store/file state/keel/work": false,
		"mv state/keel/store state/keel/work":      false,
		"echo x >state/keel/files/file":            false,
		"echo x >project/file":                     false,
		"echo x >cache/planted/file":               false,
		"echo x >project/new":                      false,
		"rm project/file":                          false,
		"echo x >cli/file":                         false,
	} {
		if _, err := confined(t, c, home, "set -e; "+command); (err == nil) != allowed {
			t.Errorf("%s: allowed is %v: %v", command, !allowed, err)
		}
	}
	if err := os.WriteFile(home+"/state/keel/store/file", nil, 0o600); err != nil {
		t.Error("the parent is confined too:", err)
	}
}

func TestAWritableFolderDoesNotOpenWhatIsHiddenInIt(t *testing.T) {
	home, c := cell(t)
	if out, err := confined(t, c.Writing(home), home, "echo x >project/file && ! cat state/keel/store/file && ! touch state/keel/store/new"); err != nil {
		t.Error(out, err)
	}
}

func TestAChildCannotReachItsParent(t *testing.T) {
	home, c := cell(t)
	if len(Available().Gaps) > 0 {
		t.Skip(Available().Gaps)
	}
	for range 20 {
		if out, err := confined(t, c, home, `for e in /proc/$PPID/environ /proc/$PPID/task/*/environ; do read -r line <$e; echo $line; done; ! kill -0 $PPID`); err != nil || out != "" {
			t.Fatalf("it read %d bytes: %v", len(out), err)
		}
	}
}

func TestTheTemporaryFolder(t *testing.T) {
	home, c := cell(t)
	const fill = `mkdir -p $TMPDIR/jest_0 $TMPDIR/d/e; ls $TMPDIR/jest_0; touch $TMPDIR/jest_0/kept; chmod 500 $TMPDIR/d; echo $TMPDIR`
	dir, err := confined(t, c, home, fill)
	if left, _ := os.ReadDir(c.TempIn); err != nil || len(dir) > longestTemp || len(left) > 0 {
		t.Error(dir, err, left)
	}
	_, _ = confined(t, c.Keyed("slot"), home, fill)
	if out, err := confined(t, c.Keyed("slot"), home, "cd $TMPDIR; find . -mindepth 1"); out != "./jest_0\n./jest_0/kept" {
		t.Error(out, err)
	}
	if _, err := confined(t, c, home, "cat "+c.TempIn+"/*/jest_0/kept"); err == nil {
		t.Error("it read another's")
	}
}

func TestCachesLeaveOutProgramsAndSettings(t *testing.T) {
	home := t.TempDir()
	for _, dir := range []string{".cache/tools/bin", ".cache/pip", ".cache/checkout", ".gradle/caches", ".cargo/bin", ".cargo/registry", "go/bin", "go/pkg"} {
		if err := os.MkdirAll(filepath.Join(home, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	caches := Caches([]string{"HOME=" + home, "PATH=" + home + "/.cache/tools/bin", "GOCACHE=" + home}, home+"/.cache/checkout")
	if got := strings.ReplaceAll(fmt.Sprint(caches), home+"/", ""); !strings.HasSuffix(got, "go/pkg .gradle/caches .cargo/registry]") || strings.Contains(got, "tools") || strings.Contains(got, "checkout") {
		t.Error(got)
	}
}

func TestSeatbeltTakesPathsAsParameters(t *testing.T) {
	const odd = `/keel/work") (allow default) ("`
	options := Confinement{Write: []string{odd, "/"}, Hide: []string{"/keel"}}.seatbelt()
	profile := options[len(options)-1]
	if want := []string{"-D", "P0=/", "-D", "P1=/keel", "-D", "P2=" + odd, "-p", profile}; !slices.Equal(options, want) || strings.Contains(profile, "/keel") {
		t.Errorf("%q", options)
	}
}

// BenchmarkConfine starts a program with and without limits, from a home of 200 entries.
func BenchmarkConfine(b *testing.B) {
	home, c := cell(b)
	for i := range 200 {
		if err := os.Mkdir(fmt.Sprint(home, "/", i), 0o700); err != nil {
			b.Fatal(err)
		}
	}
	for name, c := range map[string]*Confinement{"free": nil, "confined": c} {
		b.Run(name, func(b *testing.B) {
			spec := shell(":")
			spec.Confine = c
			before := cpu()
			for b.Loop() {
				if _, err := Output(b.Context(), spec); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((cpu()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

func cpu() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var used syscall.Rusage
		_ = syscall.Getrusage(who, &used)
		total += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	}
	return total
}
