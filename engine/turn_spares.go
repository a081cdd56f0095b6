package engine

import (
	"context"
	"slices"
	"sync"

	"keel/config/safefs"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn"
)

// A spare is what has been made ready for a turn that is not yet due: its CLI, or else the files of its new worktree.
type spare struct {
	// It is for the node's turn with that duty, and was foreseen while source waited.
	session, node, source string
	duty                  policy.Duty
	// stocks is the tree of the files. It is empty for a CLI.
	stocks string

	dismiss context.CancelFunc
	// offered hands it to its turn, and gone is closed once that has happened, or nothing is left of it.
	offered chan *provisions
	gone    chan struct{}
}

// provisions are what a spare hands to its turn. Any may be missing.
type provisions struct {
	stock    *workspace.Stock
	stockDir string
	// scratch is a judge's tree, at subject.
	scratch *workspace.Scratch
	subject policy.Commit

	cli  *turn.Spare
	tag  string
	door Door
	// standing is what the CLI has seen of the node and of git.
	standing string
}

// endCLI leaves the folders.
func (p *provisions) endCLI() {
	if p.cli != nil {
		p.cli.End()
	}
	if p.door.Close != nil {
		p.door.Close()
	}
	p.cli, p.door = nil, Door{}
}

func (p *provisions) release() {
	p.endCLI()
	if p.scratch != nil {
		_ = p.scratch.Close() // It only unlocks.
	}
	if p.stockDir != "" {
		_ = safefs.RemoveAll(p.stockDir) // Tidying tries again.
	}
}

// spares are those of this process's worker.
type spares struct {
	mu  sync.Mutex
	all []*spare
	// envs holds, by worktree, the variables of its dependencies in its latest turn here.
	envs map[string][]string
}

// add takes a spare in the place of any earlier one for its turn, unless there are as many of its kind as limit.
func (p *spares) add(s *spare, limit int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.all {
		if other.session == s.session && other.node == s.node && other.duty == s.duty {
			if s.stocks != "" && s.stocks == other.stocks {
				return false
			}
			other.dismiss()
		} else if (other.stocks == "") == (s.stocks == "") {
			limit--
		}
	}
	if limit > 0 {
		p.all = append(p.all, s)
	}
	return limit > 0
}

func (p *spares) remove(s *spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = slices.DeleteFunc(p.all, func(other *spare) bool { return other == s })
	close(s.gone)
}

func (p *spares) those(match func(*spare) bool) []*spare {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.all), func(s *spare) bool { return !match(s) })
}

// take returns what is ready for a node's turn, which the caller has to release.
func (p *spares) take(session string, node *policy.Node) *provisions {
	for _, s := range slices.Backward(p.those(func(s *spare) bool { return s.session == session && s.node == node.ID && s.duty == node.Run.Duty })) {
		select {
		case ready := <-s.offered:
			return ready
		case <-s.gone:
		}
	}
	return &provisions{}
}

// end returns when the spares of a session, or for "" all, are gone.
func (p *spares) end(session string) {
	ending := p.those(func(s *spare) bool { return session == "" || s.session == session })
	for _, s := range ending {
		s.dismiss()
	}
	for _, s := range ending {
		<-s.gone
	}
}

func (p *spares) noteEnv(worktree string, env []string) {
	const most = 1024
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.envs == nil || len(p.envs) >= most {
		p.envs = map[string][]string{}
	}
	p.envs[worktree] = env
}

func (p *spares) envOf(worktree string) (env []string, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	env, known = p.envs[worktree]
	return env, known
}
