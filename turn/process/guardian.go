package process

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// guardianName is the first argument of keel's own binary when it runs as the guardian.
const guardianName = "keel-guardian"

// self is package state because it stands for the process, of which there is one.
var self owner

// Init makes the children of [Run] end even when this process is killed. Call it
// first in main or TestMain: the guardian is this same program, started again at
// the first Run, and there Init never returns. Nor does it in a [RelayCommand] or a [BridgeCommand].
func Init() {
	if len(os.Args) == 2 && os.Args[0] == guardianName {
		if outlive(os.Args[1], os.Stdin) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
	if len(os.Args) == 3 && os.Args[1] == relayName {
		if err := relay(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(blocks)
		}
		os.Exit(0)
	}
	if len(os.Args) == 3 && os.Args[1] == bridgeName {
		fmt.Fprintln(os.Stderr, bridge(os.Args[2]))
		os.Exit(1)
	}
	self.mu.Lock()
	defer self.mu.Unlock()
	self.mark = rand.Text()
}

// outlive follows the list of its owner's children until the owner is gone, then ends them.
func outlive(mark string, owner io.Reader) error {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(owner); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	children := map[int]bool{}
	all := func() *family { return newFamily(mark, slices.Collect(maps.Keys(children))...) }
	for deadline := (<-chan time.Time)(nil); ; {
		select {
		case <-deadline:
			all().endNow()
		case line, open := <-lines:
			at, isDeadline := strings.CutPrefix(line, "@")
			switch number, _ := strconv.ParseInt(at, 10, 64); {
			case !open:
				return all().end()
			case isDeadline && number > 0:
				deadline = time.After(time.Until(time.UnixMicro(number)))
			case isDeadline:
				deadline = nil
			case number > 0:
				children[int(number)] = true
			default:
				delete(children, int(-number))
			}
		}
	}
}

// EndAllAt has the guardian end all children at that time, even if this process has stalled by then.
// Each call replaces the last, and the zero time lifts it.
func EndAllAt(deadline time.Time) {
	self.mu.Lock()
	defer self.mu.Unlock()
	if self.deadline = deadline; self.pipe != nil {
		self.tellDeadline()
	}
}

func (o *owner) tellDeadline() { fmt.Fprintf(o.pipe, "@%d\n", o.deadline.UnixMicro()) }

// An owner is a keel process, as the parent of its runs.
type owner struct {
	mu sync.Mutex
	// mark is empty until Init.
	mark string
	// pipe leads to the guardian while there is one.
	pipe     io.Writer
	children sync.Map
	deadline time.Time
}

func (o *owner) watch(pid int) {
	o.children.Store(pid, nil)
	o.tell(pid)
}

func (o *owner) forget(pid int) {
	o.children.Delete(pid)
	o.tell(-pid)
}

func (o *owner) watches(pid int) bool {
	_, found := o.children.Load(pid)
	return found
}

func (o *owner) tell(change int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pipe != nil {
		fmt.Fprintln(o.pipe, change)
	}
}

// guard starts the guardian unless it is running, and returns the mark that it looks for.
func (o *owner) guard() (mark string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.mark != "" && o.pipe == nil {
		if err := o.startGuardian(); err != nil {
			// Not wrapped, or it would read as the child's program being missing.
			return "", fmt.Errorf("start the guardian of child processes: %s", err.Error())
		}
	}
	return o.mark, nil
}

func (o *owner) startGuardian() error {
	path, err := executable()
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path:        path,
		Args:        []string{guardianName, o.mark},
		Dir:         "/",
		Env:         []string{marksEntry(nil)},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	o.pipe = pipe
	o.tellDeadline()
	go func() {
		_ = cmd.Wait()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.pipe = nil
	}()
	return nil
}
