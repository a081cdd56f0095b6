package history

import (
	"cmp"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"keel/engine/code/source"
)

// halfLife is the age at which a commit counts half.
const halfLife = 180 * 24 * time.Hour

// Reviewer is a person, or a team of CODEOWNERS, who knows some files.
type Reviewer struct {
	Name      string   `json:"name"`
	Email     string   `json:"email,omitempty"`
	Share     float64  `json:"share" jsonschema_description:"Of all recent work on the files."`
	CodeOwner bool     `json:"code_owner,omitempty"`
	Files     []string `json:"files"`
	// handles are the lower-case names by which commits, GitHub and CODEOWNERS know the person.
	handles []string
}

// Reviewers lists the owners that the tree's CODEOWNERS names for some files, and then those who
// have worked on them most. It leaves out bots, and the author under any of the names given.
func Reviewers(tree fs.FS, work []Commit, files []string, now time.Time, author ...string) []Reviewer {
	var people []*Reviewer
	known := map[string]*Reviewer{}
	find := func(name, email string) *Reviewer {
		var person *Reviewer
		handles := handlesOf(name, email)
		for _, handle := range handles {
			person = cmp.Or(person, known[handle])
		}
		if person == nil {
			person = &Reviewer{Name: name, Email: email}
			people = append(people, person)
		}
		for _, handle := range handles {
			if known[handle] == nil {
				known[handle], person.handles = person, append(person.handles, handle)
			}
		}
		return person
	}
	names, total := Names(work, files), 0.0
	for _, c := range work {
		for _, file := range c.Files {
			if names[file] != "" && !IsBot(c.Author, c.Email) {
				person, weight := find(c.Author, c.Email), math.Exp2(-float64(max(now.Sub(c.Date), 0))/float64(halfLife))
				person.Share, person.Files, total = person.Share+weight, append(person.Files, names[file]), total+weight
			}
		}
	}
	rules := readOwners(tree)
	for _, file := range files {
		for _, owner := range rules.of(file) {
			if person := find(owner, ""); !IsBot(owner, "") {
				person.CodeOwner, person.Files = true, append(person.Files, file)
			}
		}
	}
	reviewers := []Reviewer{}
	for _, p := range people {
		if !slices.ContainsFunc(author, func(name string) bool {
			return slices.ContainsFunc(handlesOf(name, name), func(handle string) bool { return known[handle] == p })
		}) {
			p.Files, p.Share = slices.Compact(slices.Sorted(slices.Values(p.Files))), math.Round(1000*p.Share/cmp.Or(total, 1))/1000
			reviewers = append(reviewers, *p)
		}
	}
	required := func(r Reviewer) float64 {
		if r.CodeOwner {
			return r.Share + 2
		}
		return r.Share
	}
	slices.SortStableFunc(reviewers, func(a, b Reviewer) int { return cmp.Compare(required(b), required(a)) })
	return reviewers
}

func handlesOf(name, email string) []string {
	handles := []string{strings.ToLower(email), strings.ToLower(strings.TrimPrefix(name, "@"))}
	if local, ok := strings.CutSuffix(handles[0], "@users.noreply.github.com"); ok {
		handles = append(handles, local[strings.IndexByte(local, '+')+1:])
	}
	return slices.DeleteFunc(handles, func(handle string) bool { return handle == "" })
}

// IsBot says whether an author is a program.
func IsBot(name, email string) bool {
	local, _, _ := strings.Cut(email, "@")
	for _, handle := range []string{strings.TrimPrefix(name, "@"), local} {
		handle = strings.ToLower(handle)
		words := strings.FieldsFunc(handle, func(r rune) bool { return strings.ContainsRune(" -_[]+", r) })
		if slices.Contains(words, "bot") || slices.Contains([]string{"dependabot", "renovate", "github-actions", "greenkeeper", "semantic-release", "copilot"}, handle) {
			return true
		}
	}
	return email == "keel@localhost" || email == "noreply@anthropic.com"
}

// owners is the lines of a CODEOWNERS file: a pattern, and who owns what fits it.
type owners [][]string

func readOwners(tree fs.FS) (rules owners) {
	for _, name := range []string{".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"} {
		data, err := fs.ReadFile(tree, name)
		if err != nil {
			continue
		}
		for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
			fields := strings.Fields(strings.ReplaceAll(line, `\ `, "\x00"))
			if comment := slices.IndexFunc(fields, func(field string) bool { return field[0] == '#' }); comment >= 0 {
				fields = fields[:comment]
			}
			if len(fields) > 0 {
				fields[0] = strings.ReplaceAll(fields[0], "\x00", " ")
				rules = append(rules, fields)
			}
		}
		break
	}
	return rules
}

// of follows GitHub: the last line that fits holds, and patterns are those of .gitignore, but docs/* takes in no deeper folder.
func (o owners) of(file string) []string {
	for _, rule := range slices.Backward(o) {
		pattern, folder := strings.CutSuffix(rule[0], "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		pattern = strings.TrimPrefix(pattern, "/")
		if !folder && source.Match(pattern, file) || !strings.HasSuffix(rule[0], "/*") && source.Match(pattern+"/**", file) {
			return rule[1:]
		}
	}
	return nil
}
