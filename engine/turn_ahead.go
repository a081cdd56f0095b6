package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"keel/engine/extend"
	"keel/policy"
	"keel/store"
	"keel/turn"
	"keel/turn/process"
	"keel/turn/prompt"
)

// lookAhead makes ready the turns that may follow the checks, or the decision, that a node waits for.
func (w *worker) lookAhead(s policy.Session, source *policy.Node) {
	if w.Config.Worker.Spares == 0 {
		return
	}
	for _, prospect := range s.Prospects(source, time.Now().UTC()) {
		foreseen, node := s, prospect.Node
		foreseen.Case = prospect.Case
		if was := s.Node(node.ID); node.Slot != "" && (was == nil || was.Slot != node.Slot) {
			w.stockUp(s, source, node.Head, node)
		} else if startsAhead(foreseen, node) {
			w.keep(&spare{session: s.ID, node: node.ID, source: source.ID, duty: node.Run.Duty}, func(ctx context.Context, p *provisions) error {
				return w.startCLI(ctx, foreseen, node, p)
			})
		}
	}
	if source.Run != nil && source.Start == s.Head { // Its tree will land as it is.
		w.stockUp(s, source, source.Head, s.Unblocks(source)...)
	}
}

// startsAhead leaves out a read-only node's own turns: a spare would lock the one folder in which their conversation resumes.
func startsAhead(s policy.Session, node *policy.Node) bool {
	duty := node.Run.Duty
	return turn.Waits(s.Member(node.Run.Agent).Agent.Provider) &&
		(duty == policy.Work && node.Writes() && !node.Behind || s.Fleet == nil && (duty == policy.Review || duty == policy.Score))
}

// stockUp writes out the files of the worktrees that nodes will start in. In a fleet they may start on any machine.
func (w *worker) stockUp(s policy.Session, source *policy.Node, commit policy.Commit, nodes ...*policy.Node) {
	if s.Fleet != nil {
		return
	}
	for _, node := range nodes {
		w.keep(&spare{session: s.ID, node: node.ID, source: source.ID, duty: policy.Work, stocks: commit.Tree}, func(ctx context.Context, p *provisions) error {
			repo, err := w.repoOf(ctx, s)
			if err == nil {
				p.stockDir = w.readingRoom(s.ID, ".stock", newID())
				p.stock, err = repo.Stock(ctx, p.stockDir, commit)
			}
			return err
		})
	}
}

// keep provides for a spare if there is room, and holds it until its turn takes it or is no longer to be expected.
func (w *worker) keep(s *spare, provide func(context.Context, *provisions) error) {
	ctx, cancel := context.WithTimeout(w.ctx, turn.Patience)
	s.dismiss, s.offered, s.gone = cancel, make(chan *provisions), make(chan struct{})
	if !w.spares.add(s, w.Config.Worker.Spares) {
		cancel()
		return
	}
	go func() {
		var err error
		defer w.spares.remove(s)
		defer cancel()
		defer Recover("a spare of session "+s.session, &err)
		p := &provisions{}
		defer func() { p.release() }()
		if err = ctx.Err(); err == nil && !w.retiring.Load() {
			err = provide(ctx, p)
		}
		if err != nil || p.cli == nil && p.stock == nil && p.scratch == nil {
			slog.Debug("nothing is ready ahead of a turn", "session", s.session, "node", s.node, "error", err)
			return
		}
		for tick := time.Tick(watchEvery); ctx.Err() == nil; {
			select {
			case s.offered <- p:
				p = &provisions{}
				return
			case <-ctx.Done():
			case <-tick: // Another process may have moved the session on.
				if now, err := w.Session(ctx, s.session); err != nil || w.retiring.Load() || !now.Expects(s.node, s.duty, s.source) {
					return
				}
			}
		}
	}()
}

// reconsider follows the end of a node's run: it ends the spares that this has made useless, and looks past any decision.
func (w *worker) reconsider(s policy.Session, node string) {
	n := s.Node(node)
	paused := n != nil && n.State == policy.NodePaused
	for _, spare := range w.spares.those(func(spare *spare) bool { return spare.session == s.ID }) {
		if paused && spare.source == node || !s.Expects(spare.node, spare.duty, spare.source) {
			spare.dismiss()
		}
	}
	if paused {
		w.lookAhead(s, n)
	}
}

// startCLI starts the CLI of a queued turn as its claim would, and changes nothing.
func (w *worker) startCLI(ctx context.Context, s policy.Session, node *policy.Node, p *provisions) error {
	runner, until, err := pickRunner(ctx, w.Store.Reader, s, node)
	if err != nil || !until.IsZero() {
		return err
	}
	claim := policy.Event{Kind: policy.Claimed, At: time.Now().UTC(), Run: node.Run.Number, Runner: runner, Worker: w.offer.Name}
	if claim.GrantUSD, err = grant(ctx, w.Store.Reader, s); err != nil {
		return err
	}
	if s.Case, _, err = policy.Step(s.Case, claim); err != nil {
		return err
	}
	node = s.Node(node.ID)
	if s.Fleet != nil && w.localize(ctx, &s, node) != nil {
		return errors.New("this worker cannot run the turn")
	}
	e, err := w.sealed(ctx, s)
	if err != nil {
		return err
	}
	member := memberOf(s, node)
	given, all, err := e.extensionsOf(ctx, s, member.Agent)
	if err != nil {
		return err
	}
	place, err := e.placeAhead(ctx, s, node, p)
	place.kit = extend.NewKit(ctx, extend.Site{}, extend.Occasion{}, given, all, func(string, bool) {})
	defer place.kit.Close()
	if err != nil || place.kit.Serves() { // To list the tools would start the integrations.
		return err
	}
	sent, err := e.promptAhead(ctx, s, node, member.Agent)
	if err != nil {
		return err
	}
	if p.standing, err = standing(ctx, node, member.Agent, place); err != nil {
		return err
	}
	if p.door, err = e.endpoint.Reserve(Turn{Session: s, Node: node, Dir: place.dir, recorder: e.newRecorder(s.ID, 0, func() {})}); err != nil {
		return err
	}
	p.tag = spareTag(s.ID) + newID()
	p.cli = turn.StartAhead(e.entering(e.specOf(s, node, member, place, sent), p.tag, p.door))
	return nil
}

// placeAhead is the workplace that a turn is likely to get. A judge's tree is made, and a worktree is only looked at.
func (e *Engine) placeAhead(ctx context.Context, s policy.Session, node *policy.Node, p *provisions) (place workplace, err error) {
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return place, err
	}
	loan, known := "", false
	if node.Run.Duty == policy.Work {
		place.dir = e.Worktree(s.ID, node.Slot)
		if place.env, known = e.spares.envOf(place.dir); !known {
			return place, errors.New("the node's latest turn ran elsewhere")
		}
		place.worktree = repo.Worktree(place.dir)
		loan, err = place.worktree.LoanDir()
	} else {
		p.subject = s.Subject(node)
		if p.scratch, err = repo.Scratch(ctx, e.readingRoom(s.ID, ".judges"), p.subject.ID); err == nil {
			place.scratch, place.dir = p.scratch, p.scratch.Path
		}
	}
	place.confine = e.confinementIn(s, place, loan)
	return place, err
}

// promptAhead has the system prompt, and a message that is never sent.
func (e *Engine) promptAhead(ctx context.Context, s policy.Session, node *policy.Node, agent policy.Agent) (prompt.Prompt, error) {
	t := e.promptOf(s, node, agent)
	library, err := e.Library(ctx, s, agent)
	if library.asIs = true; err == nil {
		t.Guide, _, err = library.Guide(ctx)
	}
	if err != nil {
		return prompt.Prompt{}, err
	}
	return render(t)
}

// standing changes with the node's conversation, and with what claude reads of git as it starts.
func standing(ctx context.Context, node *policy.Node, agent policy.Agent, place workplace) (git string, err error) {
	if place.worktree != nil && agent.Provider == policy.Claude {
		git, err = place.worktree.Standing(ctx)
	}
	return fmt.Sprint(node.Turns, git), err
}

// takeOver gives the CLI that was started ahead its turn, if it is what that turn would start. Otherwise it ends it.
func (e *Engine) takeOver(ctx context.Context, p *provisions, t Turn, place workplace, spec turn.Spec, task store.Task) bool {
	if p.cli == nil {
		return false
	}
	now, err := standing(ctx, t.Node, spec.Agent, place)
	// The link tells other processes under which tag the run goes.
	if err == nil && now == p.standing && !t.Kit.Serves() && p.cli.Fits(e.entering(spec, p.tag, p.door)) &&
		os.Symlink(p.tag, e.path("run", tag(task))) == nil {
		if p.door.Admit(t) {
			return true
		}
		os.Remove(e.path("run", tag(task)))
	}
	slog.Debug("a turn does not take the CLI that was started for it", "session", task.Session, "run", task.Run, "error", err)
	p.endCLI()
	return false
}

// spareTag begins the tags of a session's CLIs that are started ahead.
func spareTag(session string) string { return session + "-spare-" }

// tagsOf lists the tags of a run's processes.
func (e *Engine) tagsOf(task store.Task) []string {
	if ahead, err := os.Readlink(e.path("run", tag(task))); err == nil {
		return []string{filepath.Base(ahead), tag(task)}
	}
	return []string{tag(task)}
}

// clearSpares ends the spares of a session that has no run, and those that a dead worker left.
func (e *Engine) clearSpares(session string) {
	e.spares.end(session)
	left, _ := filepath.Glob(e.path("run", spareTag(session)+"*"))
	for _, dir := range left {
		if err := e.clearTag(filepath.Base(dir)); err != nil {
			slog.Warn("clear away a dead worker's spare", "session", session, "error", err)
		}
	}
}

func (e *Engine) clearTag(tag string) error {
	return errors.Join(process.Reap(tag), os.RemoveAll(e.path("run", tag)))
}
