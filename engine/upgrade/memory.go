package upgrade

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"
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
		if suite.Under(word, wanted) || b.Ecosystem == "go" && strings.HasSuffix("/"+wanted, "/"+stem(word)) || slices.Contains(b.Modules, word) {
			return true
		}
	}
	return false
}

// recall reads the checkout's ledger, so that a record counts before it is committed. Those that name the package come first.
func (u *Upgrader) recall(b policy.Bump, importers []string) (pins, repairs []Note, _ error) {
	records, bad, err := ledger.Read(workspace.Inside(u.runner.Repo.Root))
	slices.Reverse(records)
	slices.SortStableFunc(records, func(a, b record.Record) int {
		return oneIf(b.Type == record.Constraint) - oneIf(a.Type == record.Constraint)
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
				return ledger.Bears(r, []string{file})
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
	Bumped           string
	Repaired         policy.Commit
	Summary, Session string
	// Files, if set, are the only ones that the repair touched.
	Files []string
}

// Commit returns a child of Repaired whose ledger has the lesson, in place of the same session's last.
// If no code changed, that is Repaired itself. It moves no ref.
func (l Lesson) Commit(ctx context.Context, repo *workspace.Repo, message string) (policy.Commit, error) {
	changes, err := repo.Changes(ctx, l.Bumped, l.Repaired.ID)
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
		return l.Repaired, err
	}
	files = files[:min(len(files), 20)]
	diff, err := repo.Git(ctx, append([]string{"--literal-pathspecs", "diff-tree", "-r", "-p", "-U0", l.Bumped, l.Repaired.ID, "--"}, files...)...)
	if err != nil {
		return l.Repaired, err
	}
	edits := slices.DeleteFunc(strings.Split(string(diff), "\n"), func(line string) bool {
		return strings.HasPrefix(line, "--- ") || !strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "-")
	})
	r := record.Record{
		ID: ledger.NewID(), CreatedAt: time.Now().UTC().Format(time.RFC3339),
		Type: record.Learning, Problem: l.Bump.Title() + ": the code had to change.", Choice: cmp.Or(policy.Clip(l.Summary, 500), "Changed "+policy.List(files, 5)+"."),
		Rationale: policy.Clip(strings.Join(edits, "\n"), 900), Refs: []string{repairRef(l.Bump)},
		DecidedBy: record.Decider{Role: record.Agent}, Receipt: record.Receipt{Session: l.Session},
	}
	if err := r.Tidy(); err != nil {
		return l.Repaired, err
	}
	tree, err := repo.Files(ctx, l.Repaired.ID)
	if err != nil {
		return l.Repaired, err
	}
	earlier, _, err := ledger.Read(tree)
	for _, old := range earlier {
		if old.Status == record.Active && l.Session != "" && old.Receipt.Session == l.Session && slices.Contains(old.Refs, repairRef(l.Bump)) {
			r.Supersedes = old.ID
		}
		if old.ID == r.Supersedes && old.Rationale == r.Rationale {
			return l.Repaired, nil
		}
	}
	if err != nil {
		return l.Repaired, err
	}
	return ledger.Open(repo, "").Commit(ctx, l.Repaired, []record.Record{r}, message) // That needs no index.
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
