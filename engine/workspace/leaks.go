package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/config/scrub"
	"keel/policy"
)

// ErrHoldsSecret is work that must not leave the machine.
var ErrHoldsSecret = errors.New("the work holds a secret")

// Leak is a secret that a commit adds.
type Leak struct {
	Secret string
	// Commit is empty for the difference of two trees. File is empty for a commit's message.
	Commit, File string
}

func (l Leak) String() string {
	switch {
	case l.Commit == "":
		return fmt.Sprintf("%s in %s", l.Secret, l.File)
	case l.File == "":
		return fmt.Sprintf("%s in the message of commit %.12s", l.Secret, l.Commit)
	}
	return fmt.Sprintf("%s in %s (commit %.12s)", l.Secret, l.File, l.Commit)
}

// Clean refuses the commits from base to head if any of them adds a secret, in a file, a file's name or its message.
func (r *Repo) Clean(ctx context.Context, base, head string) error {
	leaks, err := r.git().leaks(ctx, base, head)
	return cmp.Or(refusal(leaks), err)
}

func refusal(leaks []Leak) error {
	if len(leaks) == 0 {
		return nil
	}
	var places []string
	for _, leak := range leaks {
		places = append(places, leak.String())
	}
	return fmt.Errorf("%w: %s", ErrHoldsSecret, policy.List(places, 10))
}

// additions has git print every added byte, whatever the repository's attributes and the user's settings say.
func additions(command string, args ...string) []string {
	return append([]string{command, "--patch", "--unified=0", "--text", "--find-renames", "--no-textconv", "--no-ext-diff", "--no-color", "--no-prefix"}, args...)
}

func (g git) leaks(ctx context.Context, base, head string) ([]Leak, error) {
	if base == head {
		return nil, nil
	}
	return g.scan(ctx, additions("log", "--diff-merges=combined", "--no-show-signature", "--no-follow", "--format=commit %H%n%w(0,1,1)%an %ae %cn %ce%n%B", head, "^"+base, "--"))
}

func (g git) scan(ctx context.Context, args []string) ([]Leak, error) {
	if !scrub.Active() {
		return nil, nil
	}
	var s leakScanner
	err := g.configured("core.quotePath=false").stream(ctx, &s, args...)
	s.search(0)
	return s.leaks, err
}

// leakScanner reads patches, and searches what they add.
type leakScanner struct {
	leaks []Leak
	at    Leak
	// columns is how many characters mark each line of the current hunk, and 0 outside one.
	columns int
	// line is what has come of the current line. continued says that its start was taken already, and skips that it was not added.
	line             []byte
	continued, skips bool
	added            []byte
}

// leakWindow bounds memory. It is longer than any secret in any encoding.
const leakWindow = 1 << 20

func (s *leakScanner) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		s.line = append(s.line, piece...)
		if ends := piece[len(piece)-1] == '\n'; ends || len(s.line) > leakWindow {
			s.take(s.line)
			s.line, s.continued = s.line[:0], !ends
		}
	}
	return len(p), nil
}

func (s *leakScanner) take(line []byte) {
	starts := func(prefix string) bool { return bytes.HasPrefix(line, []byte(prefix)) }
	switch {
	case s.continued:
	case starts("commit "):
		s.search(0)
		s.at, s.columns, s.skips = Leak{Commit: strings.TrimSpace(string(line[len("commit "):]))}, 0, true
	case starts("diff --"):
		s.search(0)
		s.at.File, s.columns, s.skips = "a file's name", 0, false
	case starts("@@"):
		s.columns, s.skips = bytes.IndexByte(line, ' ')-1, true
	case s.columns > 0:
		// In a merge, a line is new only if no parent has it.
		s.skips = !starts(strings.Repeat("+", s.columns))
		line = line[min(len(line), s.columns):]
	case starts("+++ "):
		s.search(0)
		s.at.File, s.skips = scrub.Text(strings.TrimSpace(string(line[len("+++ "):]))), true
	default:
		s.skips = false
		line = bytes.TrimPrefix(line, []byte(" "))
	}
	if !s.skips {
		s.added = append(s.added, line...)
	}
	if len(s.added) > 8*leakWindow {
		s.search(leakWindow)
	}
}

// search notes the secrets in what was added, and keeps its last bytes.
func (s *leakScanner) search(keep int) {
	for _, name := range scrub.Found(s.added) {
		if s.at.Secret = name; !slices.Contains(s.leaks, s.at) {
			s.leaks = append(s.leaks, s.at)
		}
	}
	s.added = append(s.added[:0], s.added[len(s.added)-keep:]...)
}

// Purge takes secrets out of the history of the worktree's branch, once its files are free of them: the
// commits from the first that added one become a single commit of the same tree. It follows a [Worktree.Checkpoint],
// and returns the branch's tip, beside [ErrHoldsSecret] if the files still hold one.
func (w *Worktree) Purge(ctx context.Context, base string, tip policy.Commit, message string) (policy.Commit, error) {
	g := w.repo.git()
	leaks, err := g.leaks(ctx, base, tip.ID)
	if len(leaks) == 0 || err != nil {
		return tip, err
	}
	args := []string{"merge-base", "--octopus"}
	for _, leak := range leaks {
		args = append(args, leak.Commit+"^")
	}
	onto, err := g.line(ctx, args...)
	if err != nil || !w.repo.Contains(ctx, onto, base) {
		onto = base
	}
	if left, err := g.scan(ctx, additions("diff", onto, tip.ID, "--")); len(left) > 0 || err != nil {
		return tip, cmp.Or(refusal(left), err)
	}
	lock, known, err := w.holdReady(ctx)
	if err != nil {
		return tip, err
	}
	defer lock.Close()
	if known.Last, err = g.commitTree(ctx, tip.Tree, message, onto); err != nil {
		return tip, err
	}
	if err := w.moveBranch(ctx, g, known.Branch, tip.ID, known.Last.ID); err != nil {
		return tip, err
	}
	return known.Last, w.save(known)
}
