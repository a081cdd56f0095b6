// Package app previews web projects: it installs, builds and serves a copy of one on loopback,
// and has package browser load it. It also holds the template that a new app starts from.
//
// The browser check, the preview tool and `keel preview` are all [Previews.Show]. A preview stays
// warm until it is idle, and none outlives its process. What to do about a failure is for package policy.
package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"keel/engine/app/browser"
	"keel/turn/process"
)

// ErrUnavailable marks what the machine or the settings lack, which no change to the app can mend.
var ErrUnavailable = errors.New("the preview cannot run")

// Previews keeps a process's previews, and the browser that they share.
type Previews struct {
	// Dir holds the staged copies and the installed packages. Processes may share it.
	Dir string
	// Chromium is the browser's path. Empty looks on PATH.
	Chromium string
	// Hosts are those that a page may reach beside its own.
	Hosts []string
	// Idle is how long a preview is kept after its last use, and Max how many are kept.
	Idle time.Duration
	Max  int
	// Meter, if set, is charged for each minute before it starts. An error refuses or stops the preview.
	Meter func(context.Context, time.Duration) error
	// Backend, if set, gives one preview empty tables for a project's [SchemaFile], and returns the public variables by which the app reaches them.
	Backend func(ctx context.Context, project, preview, schema string) (env []string, err error)

	mu     sync.Mutex
	stages []*stage
	// freed is closed when a stage is given back or goes.
	freed  chan struct{}
	closed bool
	// living counts the stages that have not been cleared away.
	living sync.WaitGroup

	browserMu sync.Mutex
	browser   *browser.Browser
	profile   *folder
}

// Source is the project to preview. Its own folder is only ever read.
type Source struct {
	// Key tells previews apart: the next of the same key takes over its copy and its URL.
	Key string
	// Project is the root of the user's repository, and Root the folder that holds Names.
	Project, Root string
	Names         []string
	Env           []string
	Confine       *process.Confinement
	Timeout       time.Duration
}

// Ready says whether the machine has what a new app needs.
func (p *Previews) Ready(env []string) error {
	if _, err := browser.Find(p.Chromium, env); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return installed(env, "node", "npm")
}

func installed(env []string, programs ...string) error {
	for _, program := range programs {
		if _, err := process.LookPath(program, env); err != nil {
			return fmt.Errorf("%w: %s is not on PATH: install it (Node.js brings node and npm), or add its folder to the PATH that keel is started with", ErrUnavailable, program)
		}
	}
	return nil
}

// acquire returns a stage for the caller alone: the key's own, or a new one in place of the longest idle.
func (p *Previews) acquire(ctx context.Context, key string) (*stage, error) {
	for {
		s, freed, err := p.tryAcquire(ctx, key)
		if s != nil || err != nil {
			return s, err
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *Previews) tryAcquire(ctx context.Context, key string) (*stage, <-chan struct{}, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, nil, errors.New("keel is shutting down")
	}
	idle := slices.DeleteFunc(slices.Clone(p.stages), func(s *stage) bool { return s.busy || s.ctx.Err() != nil })
	if i := slices.IndexFunc(idle, func(s *stage) bool { return s.key == key }); i >= 0 {
		idle[i].busy = true
		return idle[i], nil, nil
	}
	if len(p.stages) >= p.Max && len(idle) == 0 {
		if p.freed == nil {
			p.freed = make(chan struct{})
		}
		return nil, p.freed, nil
	}
	if err := p.charge(ctx); err != nil {
		return nil, nil, err
	}
	if len(p.stages) >= p.Max {
		p.drop(slices.MinFunc(idle, func(a, b *stage) int { return a.front.lastUse().Compare(b.front.lastUse()) }))
	}
	s, err := newStage(p.Dir, key)
	if err != nil {
		return nil, nil, err
	}
	s.busy, p.stages = true, append(p.stages, s)
	p.living.Go(func() { p.tend(s) })
	return s, nil, nil
}

func (p *Previews) charge(ctx context.Context) error {
	if p.Meter == nil {
		return nil
	} else if err := p.Meter(ctx, time.Minute); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
}

func (p *Previews) release(s *stage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.front.use()
	s.busy = false
	p.wake()
}

// drop has a stage stopped. The caller holds mu.
func (p *Previews) drop(s *stage) {
	s.stop(errors.New("it was stopped"))
	p.stages = slices.DeleteFunc(p.stages, func(other *stage) bool { return other == s })
	p.wake()
}

func (p *Previews) wake() {
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

// tend meters a stage until it is idle or stopped, and then clears it away. The last one takes the browser with it.
func (p *Previews) tend(s *stage) {
	minutes, looks := time.Tick(time.Minute), time.Tick(min(p.Idle, 10*time.Second))
	for s.ctx.Err() == nil {
		select {
		case <-s.ctx.Done():
		case <-minutes:
			if err := p.charge(s.ctx); err != nil {
				s.stop(err)
			}
		case <-looks:
			p.mu.Lock()
			if !s.busy && time.Since(s.front.lastUse()) >= p.Idle {
				p.drop(s)
			}
			p.mu.Unlock()
		}
	}
	s.close()
	p.browserMu.Lock()
	defer p.browserMu.Unlock()
	p.mu.Lock()
	p.drop(s)
	last := len(p.stages) == 0
	p.mu.Unlock()
	if last {
		p.closeBrowser()
	}
}

// tab gives the stage a fresh tab: its last one, once that has rested, or a new one.
func (p *Previews) tab(s *stage, program string, source Source, hosts []string) (err error) {
	if s.tab != nil && (!<-s.rested || !s.tab.Alive() || !slices.Equal(s.hosts, hosts)) {
		s.tab.Close()
		s.tab = nil
	}
	if s.tab == nil {
		s.tab, err = p.open(s.ctx, program, s.front.origin, source, hosts)
		s.hosts = hosts
	}
	return err
}

// open makes a tab in the shared browser, which it starts if need be.
func (p *Previews) open(ctx context.Context, program, origin string, source Source, hosts []string) (_ *browser.Tab, err error) {
	p.browserMu.Lock()
	defer p.browserMu.Unlock()
	if ctx.Err() != nil {
		return nil, ctx.Err() // Its stage may have been the last.
	}
	if p.browser == nil || !p.browser.Alive() {
		p.closeBrowser()
		if p.profile, err = newFolder(p.Dir); err != nil {
			return nil, err
		}
		if p.browser, err = browser.Start(program, p.profile.path, source.Env, source.Confine); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}
	return p.browser.Open(ctx, origin, hosts)
}

func (p *Previews) closeBrowser() {
	if p.browser != nil {
		p.browser.Close()
	}
	if p.profile != nil {
		p.profile.remove()
	}
	p.browser, p.profile = nil, nil
}

// Wait returns when no preview is left, or ctx ends.
func (p *Previews) Wait(ctx context.Context) {
	defer context.AfterFunc(ctx, p.Close)()
	p.living.Wait()
}

// Close stops every preview, and returns when their processes are gone.
func (p *Previews) Close() {
	p.mu.Lock()
	for p.closed = true; len(p.stages) > 0; {
		p.drop(p.stages[0])
	}
	p.mu.Unlock()
	p.living.Wait()
}

// keep saves a screenshot in dir, and returns its path.
func keep(dir string, screenshot []byte) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, "screenshot-*.png")
	if err != nil {
		return "", err
	}
	_, err = file.Write(screenshot)
	return filepath.Clean(file.Name()), errors.Join(err, file.Close())
}
