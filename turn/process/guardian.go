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
	"sync"
	"syscall"
)

// guardianName is the first argument of keel's own binary when it runs as the guardian.
const guardianName = "keel-guardian"

// self is package state because it stands for the process, of which there is one.
var self owner

// Init makes the children of [Run] end even when this process is killed. Call it
// first in main or TestMain: the guardian is this same program, started again at
// the first Run, and there Init never returns.
func Init() {
	if len(os.Args) == 2 && os.Args[0] == guardianName {
		if guard(os.Args[1], os.Stdin) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
	self.mu.Lock()
	defer self.mu.Unlock()
	self.mark = rand.Text()
}

// guard follows the list of its owner's children until the owner is gone, then ends them.
func guard(mark string, owner io.Reader) error {
	children := map[int]bool{}
	for lines := bufio.NewScanner(owner); lines.Scan(); {
		if pid, _ := strconv.Atoi(lines.Text()); pid > 0 {
			children[pid] = true
		} else {
			delete(children, -pid)
		}
	}
	return newFamily(mark, slices.Collect(maps.Keys(children))...).end()
}

type owner struct {
	mu sync.Mutex
	// mark is empty until Init.
	mark string
	pipe io.Writer
}

// A guardian is the owner's line to its guardian process.
type guardian struct {
	mark string
	pipe io.Writer
}

func (g guardian) watch(pid int)  { fmt.Fprintln(g.pipe, pid) }
func (g guardian) forget(pid int) { fmt.Fprintln(g.pipe, -pid) }

// guardian starts the guardian process unless it is running.
func (o *owner) guardian() (guardian, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.mark == "" {
		return guardian{pipe: io.Discard}, nil
	}
	if o.pipe == nil {
		if err := o.startGuardian(); err != nil {
			return guardian{}, fmt.Errorf("start the guardian of child processes: %s", err.Error())
		}
	}
	return guardian{o.mark, o.pipe}, nil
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
	go func() {
		_ = cmd.Wait()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.pipe = nil
	}()
	return nil
}
