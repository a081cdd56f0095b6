package upgrade

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/policy"
	"keel/policy/gate"
)

const (
	maxNotesBytes = 2 << 20
	sliceBytes    = 5000
)

// The kinds of file that tell of a package's changes.
const (
	history = "history"
	guide   = "guide"
	readme  = "readme"
)

func kindOfNotes(name string) string {
	name = strings.ToLower(name)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
	}
	switch {
	case !slices.Contains([]string{"", ".md", ".markdown", ".rst", ".txt"}, path.Ext(name)):
	case has("migrat", "upgrad", "breaking"):
		return guide
	case has("change", "history", "release", "news"):
		return history
	case has("readme", "metadata"):
		return readme
	}
	return ""
}

// changelog gives what the new version's own notes say of the versions that the bump crosses, or why there is nothing.
func (u *Upgrader) changelog(ctx context.Context, b policy.Bump, symbols []string) string {
	var passages []passage
	err := inTemporary(func(dir string) error {
		files, err := ecosystemOf(b).unpack(ctx, u, b, dir)
		if err != nil {
			return err
		}
		return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && strings.Contains(name, "/") {
				return fs.SkipDir
			} else if err != nil || !entry.Type().IsRegular() || kindOfNotes(entry.Name()) == "" {
				return err
			}
			file, err := files.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			text, err := io.ReadAll(io.LimitReader(file, maxNotesBytes))
			passages = append(passages, crossed(name, string(text), b)...)
			return err
		})
	})
	if err != nil {
		return "keel could not read the package: " + policy.Headline(err.Error(), 300)
	}
	return cmp.Or(pick(passages, symbols, sliceBytes), "The package ships no notes on these versions. Its repository's releases may have them.")
}

// passage is a paragraph or a list's item.
type passage struct {
	heading, text string
	// breaking says that its heading is that of a major version, or warns of a break.
	breaking bool
}

var (
	versionHeading = pattern.Lazy(`(?i)^[#\s*\[]*(?:<[^>]*>)*\[?(?:(?:version|release)s? |[\w@/.-]+[@ ])?v?(\d+\.\d+[\w.-]*)`)
	// guideHeading takes the last version, as in "From v4 to v5".
	guideHeading = pattern.Lazy(`(?i)^.*(?:\bv|\b(?:to|version) )(\d+(?:\.\d+)*)`)
	breakWords   = pattern.Lazy(`(?i)break|remov|renam|drop|migrat|upgrading|no longer|incompatib|replac`)
)

// crossed cuts a file into passages, and keeps those under a version that the bump crosses. Under no
// version, it keeps all of a guide, and what follows a heading about migration.
func crossed(name, text string, b policy.Bump) (passages []passage) {
	low, high := b.From, b.To
	if compare(low, high) > 0 {
		low, high = high, low
	}
	lines := strings.Split(policy.Visible(text), "\n")
	isRule := func(i int) bool { return i < len(lines) && len(lines[i]) > 2 && strings.Trim(lines[i], "=-~^ ") == "" }
	kind := kindOfNotes(path.Base(name))
	at, keep, versioned, fenced, open := passage{heading: name}, kind == guide, false, false, false
	for i, line := range lines {
		if strings.HasPrefix(strings.TrimSpace(line), "```") {
			fenced = !fenced
		}
		version := versionHeading().FindStringSubmatch(line)
		if kind == guide {
			version = guideHeading().FindStringSubmatch(line)
		} else if version != nil && strings.HasPrefix(line, "###") && strings.Count(version[1], ".") < 2 {
			version = nil // It is about something else, as in "### Node 18.0".
		}
		isHeading := !fenced && line != "" && (line[0] == '#' || isRule(i+1) || kind == history && version != nil && strings.HasPrefix(strings.TrimPrefix(line, "v"), version[1]))
		switch title := name + ": " + policy.Headline(strings.TrimLeft(line, "# "), 120); {
		case isHeading && version != nil:
			keep, versioned, open = compare(version[1], low) > 0 && compare(version[1], high) <= 0, true, false
			number, _, _ := strings.Cut(canonical(version[1]), "-")
			at = passage{heading: title, breaking: strings.HasSuffix(number, ".0.0") || strings.HasPrefix(number, "v0.") && strings.HasSuffix(number, ".0")}
		case isHeading && !versioned:
			warns := breakWords().MatchString(line) && jumpOf(b.From, b.To) == gate.Major
			at, keep, open = passage{heading: title, breaking: warns || kind == guide}, kind == guide || warns && kindOfNotes(strings.ReplaceAll(line, ".", "")) == guide, false
		case isHeading:
			at.breaking, open = at.breaking || breakWords().MatchString(line), false
		case !keep || isRule(i):
		case strings.TrimSpace(line) == "" && !fenced:
			open = false
		case open && (fenced || !strings.HasPrefix(line, "- ") && !strings.HasPrefix(line, "* ")) && len(passages[len(passages)-1].text) < 1000:
			passages[len(passages)-1].text += "\n" + policy.Clip(line, 1000)
		default:
			at.text, open = policy.Clip(line, 1000), true
			passages = append(passages, at)
		}
	}
	return passages
}

// pick fills a budget with the passages that name a used symbol or tell of a break, and keeps their order.
func pick(passages []passage, symbols []string, budget int) string {
	scores, order := make([]int, len(passages)), make([]int, len(passages))
	for i, p := range passages {
		order[i] = i
		for weight, holds := range map[int]bool{
			4: slices.ContainsFunc(symbols, func(s string) bool { return len(s) > 2 && s != "default" && strings.Contains(p.text, s) }),
			2: p.breaking, 1: breakWords().MatchString(p.text),
		} {
			if holds {
				scores[i] += weight
			}
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return scores[b] - scores[a] })
	var chosen []int
	headed := map[string]int{}
	for _, i := range order {
		p := passages[i]
		if cost := len(p.text) + len(p.heading) - headed[p.heading] + 4; cost <= budget {
			chosen, budget, headed[p.heading] = append(chosen, i), budget-cost, len(p.heading)
		}
	}
	slices.Sort(chosen)
	var lines []string
	for n, i := range chosen {
		if n == 0 || passages[chosen[n-1]].heading != passages[i].heading {
			lines = append(lines, "", "["+passages[i].heading+"]")
		}
		lines = append(lines, passages[i].text)
	}
	if len(chosen) < len(passages) {
		lines = append(lines, "", "[The rest is cut: the package has it whole.]")
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}
