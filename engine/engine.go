// Package engine runs sessions. It feeds events to package policy, commits each
// step with the jobs that it makes due, and carries those jobs out.
//
// Any number of engines, in any number of processes, share one store.
//
// A file's first word is its subject. The main path is session, which commits a step; worker, which
// serves a queue; job, which carries out one run; turn; and deliver.
package engine

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"keel/config"
	"keel/engine/app"
	"keel/engine/catalog"
	"keel/engine/code"
	"keel/engine/extend"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
	"keel/turn"
	"keel/turn/process"
)

// Endpoint gives each turn its own MCP server.
type Endpoint interface {
	// Open serves the turn's tools.
	Open(turn Turn) (Door, error)
	// Reserve lists the tools of a turn that is not yet due, and refuses every call.
	Reserve(turn Turn) (Door, error)
	// SystemMap describes the supervisor's tools that the engine offers, for keelai's prompt.
	SystemMap(*Engine) (string, error)
}

// Door is one turn's place at the [Endpoint].
type Door struct {
	URL, Token string
	// Admit opens a reserved one to its turn, unless that has other tools than were listed.
	Admit func(Turn) bool
	Close func()
}

// Observer sees each event once, after it is committed, with the session as it then stands.
type Observer func(policy.Session, policy.Event)

// Engine is one process's handle on the shared state.
type Engine struct {
	Config config.Config
	// Store is set once [Engine.Ready] has succeeded.
	Store *store.Store
	// Vault is set with Store.
	Vault *extend.Vault
	// RunAgent runs the agent of a turn. It is [turn.Run], unless the program that holds the engine has agents of its own.
	RunAgent func(context.Context, turn.Spec, func(turn.Activity)) policy.TurnResult

	// Caller is who [Engine.For] made it for, and view is what a scoped one sees.
	Caller policy.Caller
	view   catalog.View

	endpoint Endpoint
	observe  Observer
	// environ is the caller's whole environment, and env the part of it that sessions record.
	environ, env func() []string
	// named is the repository of a call that names none.
	named string
	// funder is the keelai session whose [Engine.Deputy] this is.
	funder *policy.Session
	// indexes holds the import graphs, for the code tools and for sessions alike.
	indexes *code.Indexes
	serving bool
	// afar says that the members that it reaches run on other machines.
	afar bool
	*shared
}

// shared is what an engine has in common with its deputies.
type shared struct {
	// whole is the engine that sees everything, for the upkeep that any caller's call may set off.
	whole    *Engine
	previews *app.Previews
	repos    workspace.Finder
	views    store.CatalogMemo[catalog.View]
	hiding   sync.Once
	spares   spares
	// releasing keeps two jobs from removing one worktree at once.
	releasing  sync.Mutex
	lastGlance atomic.Pointer[time.Time]

	mu sync.Mutex
	// inline is the worker of an ephemeral process, once it has work.
	inline  *worker
	spawned map[string]spawning
	// successor is the newer keel that this process, a worker, has handed over to.
	successor string

	build   policy.Build
	unsaved unsaved
	// offer has a name in an enrolled worker, and reached holds the CLIs that it has found.
	offer   policy.Worker
	reached []policy.Member
	// suffix ends the names of this home's queues, and vacancies are other homes'.
	suffix    string
	vacancies map[string]vacancy
}

// New returns an engine. It opens no file, so that a server answers its first request at once.
func New(cfg config.Config, endpoint Endpoint, observe Observer) *Engine {
	e := &Engine{
		Config: cfg, endpoint: endpoint, observe: observe, shared: &shared{spawned: map[string]spawning{}, vacancies: map[string]vacancy{}},
		RunAgent: turn.Run, environ: os.Environ, named: NamedRepository(),
		env: sync.OnceValue(func() []string { return process.Environment(context.Background(), os.Environ(), cfg.PassEnv...) }),
	}
	e.indexes, e.previews = e.newIndexes(false), e.newPreviews()
	_, e.build = installed()
	e.whole = e
	return e
}

// Ready opens the store, and refuses one that a newer keel has migrated since. Call it before any method but Watch and Close.
func (e *Engine) Ready(ctx context.Context) error {
	if err := e.openStore(ctx); errors.Is(err, os.ErrPermission) && process.Marked() {
		return errors.New("this keel runs inside a session, whose agents and checks cannot read the store, and cannot act as the supervisor: use the turn's ask tool")
	} else if err != nil {
		return err
	}
	return e.Store.Current(ctx)
}

// HasStore reports whether there is a store, for what need not create one.
func (e *Engine) HasStore() bool { return store.Exists(e.path("store"), e.Config.DatabaseURL) }

func (e *Engine) openStore(ctx context.Context) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Store == nil {
		if e.suffix, err = e.homeSuffix(); err != nil {
			return err
		}
		e.Store, err = store.Open(context.WithoutCancel(ctx), e.path("store"), e.Config.DatabaseURL)
		e.Vault = extend.NewVault(e.Config, e.Store, e.environ())
	}
	return err
}

// Close stops an ephemeral process's work, which then waits for a decision to resume.
func (e *Engine) Close() error {
	defer e.indexes.Close()
	defer e.previews.Close()
	e.mu.Lock()
	inline, opened := e.inline, e.Store
	e.mu.Unlock()
	var err error
	if inline != nil {
		inline.awaitNotices()
		err = inline.stop()
	}
	e.unsaved.saving.Lock()
	if opened == nil {
		return nil
	}
	e.saveFailures()
	return errors.Join(err, opened.Close())
}

// path names a file under keel's home:
//
//	store/      the database
//	sessions/   each session's attachments, logs and patches
//	worktrees/  each session's worktree, outside store/ so that a sandbox can allow one and not the other
//	scratch/    the trees and caches of checks
//	run/        locks, and each running turn's private folder
func (e *Engine) path(parts ...string) string {
	return filepath.Join(e.Config.Home, filepath.Join(parts...))
}

// envWithCredentials is for a git or a gh that acts as the caller, and runs nothing of an agent's.
func (e *Engine) envWithCredentials() []string { return append(e.environ(), e.env()...) }

// newID is short enough to type, and holds no dash.
func newID() string { return strings.ToLower(rand.Text()[:8]) }

// digest names a set, whatever its order.
func digest(entries []string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(entries)), "\x00")))
	return fmt.Sprintf("%x", sum[:5])
}

// ReadyOutside opens the store for one who is not a session's own agent.
func (e *Engine) ReadyOutside(ctx context.Context) error {
	if err := e.Ready(ctx); err != nil {
		return err
	}
	return e.Outside(ctx)
}

// maySupervise holds the commands that have no tool to the rules of the tools that write.
func (e *Engine) maySupervise(ctx context.Context) error {
	if e.Config.ReadOnly {
		return errors.New("keel is set to be read-only: turn read_only off to run this")
	}
	return e.ReadyOutside(ctx)
}
