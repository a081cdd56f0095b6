package upgrade

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"keel/engine/check/suite"
	"keel/engine/code/source"
	"keel/engine/ledger"
	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/gate"
	"keel/policy/record"
)

// Note is something that the team has written down about a package.
type Note struct {
	// ID is a record's, or the policy file's name.
	ID      string      `json:"id"`
	Type    record.Type `json:"type,omitempty"`
	Text    string      `json:"text"`
	Receipt string      `json:"receipt,omitempty"`
	// Through is the importer that the record is about, if it does not name the package.
	Through string `json:"through,omitempty"`
}

func noteOf(r record.Record) Note {
	text := strings.TrimSpace(strings.Join([]string{r.Problem, r.Choice, r.Rationale}, "\n"))
	return Note{ID: r.ID, Type: r.Type, Text: policy.Clip(policy.Visible(text), 1500), Receipt: r.Receipt.String()}
}

// family is a package's name in all its major versions.
func family(b policy.Bump) string {
	if b.Ecosystem == "go" {
		return stem(b.Package)
	}
	return b.Package
}

func repairRef(b policy.Bump) string { return "upgrade:" + b.Ecosystem + ":" + family(b) }

func listed(glob string, b policy.Bump) bool {
	return glob == "*" || source.Match(glob, b.Package) || source.Match(glob, family(b))
}

// held gives the policy's pin on a package, if it has one.
func (u *Upgrader) held(b policy.Bump) []Note {
	for _, pin := range u.rules.Pinned {
		if listed(pin.Package, b) {
			return []Note{{ID: gate.File, Text: policy.Clip(policy.Visible(pin.Reason), 1500)}}
		}
	}
	return nil
}

// names says whether a record has the package's name as a word of its own. People call a Go module by the end of its path.
func names(r record.Record, b policy.Bump) bool {
	wanted := strings.ToLower(family(b))
	text := strings.ToLower(strings.Join(slices.Concat([]string{r.Text()}, r.Refs, r.Symbols), " "))
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("@/._-", r)
	}) {
		if at := strings.LastIndex(word, "@"); at > 0 {
			word = word[:at]
		}
		word = strings.TrimRight(word, ".")
		if suite.Within(word, wanted) || b.Ecosystem == "go" && strings.HasSuffix("/"+wanted, "/"+stem(word)) || slices.Contains(b.Modules, word) {
			return true
		}
	}
	return false
}

// recall reads the checkout's ledger, so that a record counts before it is committed. Those that name the package come first.
func (u *Upgrader) recall(b policy.Bump, importers []string) (pins, repairs []Note, _ error) {
	records, bad, err := ledger.Read(os.DirFS(u.runner.Repo.Root))
	slices.Reverse(records)
	slices.SortStableFunc(records, func(a, b record.Record) int {
		return map[bool]int{true: 1}[b.Type == record.Constraint] - map[bool]int{true: 1}[a.Type == record.Constraint]
	})
	var near []Note
	for _, r := range records {
		switch note := noteOf(r); {
		case r.Status != record.Active:
		case slices.Contains(r.Refs, repairRef(b)):
			repairs = append(repairs, note)
		case slices.ContainsFunc(r.Refs, func(ref string) bool { return strings.HasPrefix(ref, "upgrade:") }):
		case names(r, b):
			pins = append(pins, note)
		default:
			if i := slices.IndexFunc(importers, func(file string) bool {
				return slices.ContainsFunc(r.Files, func(entry string) bool { return ledger.Covers(entry, file) })
			}); i >= 0 {
				note.Through = importers[i]
				near = append(near, note)
			}
		}
	}
	if len(bad) > 0 {
		near = append(near, Note{ID: bad[0].File, Through: bad[0].File, Text: "A line that cannot be read may be a pin: " + policy.Headline(bad[0].String(), 300)})
	}
	return slices.Concat(u.held(b), pins, near), repairs, err
}

// Lesson is a repair that the next upgrade of the package should know of.
type Lesson struct {
	Bump policy.Bump
	// The repair is the change from Bumped to Repaired.
	Bumped, Repaired string
	Summary, Session string
	// Files, if set, are the only ones that the repair touched.
	Files []string
}

// Record writes a lesson to the ledger of a tree that is not the user's, in place of the same session's last. It
// writes nothing if no code changed. dir is for the ledger's index.
func (l Lesson) Record(ctx context.Context, tree *workspace.Repo, dir string) error {
	changes, err := tree.Changes(ctx, l.Bumped, l.Repaired)
	var files []string
	for _, change := range changes {
		if len(l.Files) > 0 && !slices.Contains(l.Files, change.Path) {
			continue
		}
		if name := path.Base(change.Path); !record.IsLedger(change.Path) && !slices.Contains(suite.LockFiles, name) && name != "go.sum" && name != "uv.lock" && name != ".gitattributes" {
			files = append(files, change.Path)
		}
	}
	if err != nil || len(files) == 0 {
		return err
	}
	files = files[:min(len(files), 20)]
	diff, err := tree.Git(ctx, append([]string{"--literal-pathspecs", "diff-tree", "-r", "-p", "-U0", l.Bumped, l.Repaired, "--"}, files...)...)
	if err != nil {
		return err
	}
	edits := slices.DeleteFunc(strings.Split(string(diff), "\n"), func(line string) bool {
		return strings.HasPrefix(line, "--- ") || !strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "-")
	})
	r := record.Record{
		Type: record.Learning, Problem: l.Bump.Title() + ": the code had to change.", Choice: cmp.Or(policy.Clip(l.Summary, 500), "Changed "+policy.List(files, 5)+"."),
		Rationale: policy.Clip(strings.Join(edits, "\n"), 900), Refs: []string{repairRef(l.Bump)},
		DecidedBy: record.Decider{Role: record.Agent}, Receipt: record.Receipt{Session: l.Session},
	}
	earlier, _, err := ledger.Read(os.DirFS(tree.Root))
	if err != nil {
		return err
	}
	for _, old := range earlier {
		if old.Status == record.Active && l.Session != "" && old.Receipt.Session == l.Session && slices.Contains(old.Refs, repairRef(l.Bump)) {
			if r.Supersedes = old.ID; strings.TrimSpace(old.Rationale) == strings.TrimSpace(policy.Visible(r.Rationale)) {
				return nil
			}
		}
	}
	book := ledger.Open(tree, dir)
	defer book.Close()
	_, err = book.Add(ctx, r)
	return err
}

// withLesson returns the repaired commit with its record.
func (u *Upgrader) withLesson(ctx context.Context, l Lesson) (policy.Commit, error) {
	scratch, err := u.runner.Repo.Scratch(ctx, filepath.Join(u.runner.Dir, "bumps"), l.Repaired)
	if err != nil {
		return policy.Commit{}, err
	}
	defer scratch.Close()
	own, err := workspace.Open(ctx, scratch.Path, u.runner.Repo.Env)
	if err != nil {
		return policy.Commit{}, err
	}
	if err := l.Record(ctx, own, scratch.Path+".keel"); err != nil {
		return policy.Commit{}, err
	}
	return own.Snapshot(ctx)
}
