package campaign

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var (
	seed     = flag.Uint64("seed", 1, "the first world's seed; each further world takes the next")
	faults   = flag.Int("faults", 0, "how many faults each world gets (default: each kind once)")
	stores   = flag.String("store", "sqlite,postgres", "the stores to run on")
	worlds   = flag.Int("worlds", 1, "how many worlds run at once on each store")
	only     = flag.String("only", "", "strike only with the kinds whose names hold this")
	lease    = flag.Duration("lease", 3*time.Second, "the workers' lease")
	patience = flag.Duration("patience", 3*time.Minute, "how long anything may take before it counts as stuck")
	until    = flag.Duration("for", 0, "strike no more after this long")
)

// enclosed names the folder for the campaign's files, once it is in namespaces of its own.
const enclosed = "KEEL_CAMPAIGN_DIR"

// TestMain starts the campaign again where it has its own processes, mounts and network.
// It can then signal nothing but what it started, fill no real disk, and leave nothing behind.
func TestMain(m *testing.M) {
	run := enclose
	if dir := os.Getenv(enclosed); dir != "" {
		run = func() error {
			err := furnish(dir)
			if err == nil {
				os.Exit(m.Run())
			}
			return err
		}
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "campaign:", err)
		os.Exit(1)
	}
}

// unshared runs a shell script as the first process of a new namespace, where it reaps the orphans.
func unshared(flags []string, script string, args ...string) *exec.Cmd {
	cmd := exec.Command("unshare", slices.Concat(flags, []string{"--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script, "init"}, args)...)
	cmd.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	return cmd
}

func enclose() error {
	dir, err := os.MkdirTemp("", "campaign")
	if err != nil {
		return err
	}
	defer os.Remove(dir)
	flags := []string{"--net"}
	if os.Getuid() != 0 {
		flags = append(flags, "--map-current-user", "--keep-caps")
	}
	cmd := unshared(flags, `"$@"; exit`, os.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), enclosed+"="+dir, "TMPDIR="+dir, "KEEL_TEST_STORE=sqlite"), os.Stdout, os.Stderr
	return cmd.Run()
}

// furnish mounts the campaign's folder, and switches loopback on.
func furnish(dir string) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	loopback, nameErr := unix.NewIfreq("lo")
	if err := cmp.Or(err, nameErr); err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback), unix.Close(socket), unix.Mount("tmpfs", dir, "tmpfs", 0, "size=2g,mode=1777"))
}

// tally counts what happened, by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[name] += n
}

func TestCampaign(t *testing.T) {
	counts, next := &tally{counts: map[string]int{}}, *seed
	var running sync.WaitGroup
	for store := range strings.SplitSeq(*stores, ",") {
		if store != "sqlite" && store != "postgres" {
			t.Fatalf("-store takes sqlite and postgres, not %q", store)
		}
		parts := []string{*only}
		if store == "postgres" && *faults == 0 && *only == "" {
			parts = []string{"local", "enrolled"} // Side by side, they take half the time.
		}
		for _, only := range slices.Repeat(parts, *worlds) {
			seed := next
			next++
			running.Go(func() {
				t.Run(fmt.Sprint(store, "-", seed), func(t *testing.T) { newWorld(t, store, only, seed, counts).campaign() })
			})
		}
	}
	running.Wait()
	// A guardian belongs to no world, and is the last to go.
	for began := time.Now(); !t.Failed(); <-time.After(poll) {
		left := slices.DeleteFunc(processes(""), func(p proc) bool { return p.pid == 1 || p.pid == os.Getpid() })
		if len(left) == 0 {
			break
		} else if time.Since(began) > *patience {
			t.Errorf("orphan process: %q outlives the campaign", left[0].args)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts.counts)) {
		t.Logf("%6d  %s", counts.counts[name], name)
	}
}
