package store

import (
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// bell wakes waiters in all processes. SQLite has no notifications, so a writer
// touches a file after each commit and the others watch that file.
type bell struct {
	path   string
	listen sync.Once
	closed chan struct{}

	mu   sync.Mutex
	rung chan struct{}
}

func newBell(path string) *bell {
	return &bell{path: path, closed: make(chan struct{}), rung: make(chan struct{})}
}

func (b *bell) next() <-chan struct{} {
	b.listen.Do(b.watch)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rung
}

func (b *bell) ring() {
	b.wake()
	if err := b.touch(); err != nil {
		slog.Warn("other processes will see this change late", "error", err)
	}
}

func (b *bell) touch() error {
	file, err := os.OpenFile(b.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write([]byte{0})
	return err
}

func (b *bell) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.rung)
	b.rung = make(chan struct{})
}

// watch also wakes waiters on a timer, for a writer that died between its commit
// and its ring, and for a machine that has run out of watches.
func (b *bell) watch() {
	var rings chan fsnotify.Event
	var errs chan error
	poll := time.Second
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		rings, errs = watcher.Events, watcher.Errors
		if err = b.touch(); err == nil {
			err = watcher.Add(b.path)
		}
	}
	if err != nil {
		slog.Warn("polling the store for changes", "error", err)
		poll = 50 * time.Millisecond
	}
	go func() {
		if watcher != nil {
			defer watcher.Close()
		}
		for tick := time.Tick(poll); ; b.wake() {
			select {
			case <-rings:
			case <-errs:
			case <-tick:
			case <-b.closed:
				return
			}
		}
	}()
}

func (b *bell) close() { close(b.closed) }
