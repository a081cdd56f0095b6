package prompt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keel/policy"
)

const (
	// SkillBytes is the most that skills take of a prompt. Beyond it they are listed, and read on demand.
	SkillBytes = 32 << 10
	indexBytes = 6000
	// A description is cut so that all fit, but not below shortestAbout, and never beyond longestAbout.
	shortestAbout, longestAbout = 60, 1024
)

// Guide is the guidance in a prompt.
type Guide struct {
	// Whole are the rules and skills that are sent in full, and Listed the skills that are only named.
	Whole, Listed []Guidance
	Bases         []Base
}

// Guidance is a rule or a skill, with the folder of its files.
type Guidance struct {
	policy.Guidance
	Folder string
}

// Base is what a prompt says of a knowledge base.
type Base struct {
	Name, Description, Folder, Map, Index string
	Documents                             int
	Missing                               bool
}

// Opening is as much of INDEX.md as a prompt takes.
func (b Base) Opening() string { return policy.Clip(b.Index, indexBytes) }

// InOrder returns the rules and skills, the most widely shared first.
func (g Guide) InOrder() []Guidance {
	scope := func(g Guidance) int {
		if g.Global {
			return 0
		}
		return 1
	}
	return slices.SortedFunc(slices.Values(g.Whole), func(a, b Guidance) int {
		return cmp.Or(scope(a)-scope(b), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// SkillList names the listed skills in at most [SkillBytes], and counts any that do not fit.
func (g Guide) SkillList() string {
	var list strings.Builder
	share := (SkillBytes - 100) / max(1, len(g.Listed))
	for i, skill := range g.Listed {
		room := min(max(share-len(skill.Name)-len("- : …\n"), shortestAbout), longestAbout)
		about := cmp.Or(strings.ReplaceAll(skill.Description, "\n", " "), strings.TrimLeft(skill.Text, "# \n"))
		if about = policy.Headline(about, longestAbout); len(about) > room {
			about = strings.ToValidUTF8(about[:room], "") + "…"
		}
		line := "- " + skill.Name + ": " + about + "\n"
		if list.Len()+len(line) > SkillBytes-100 {
			fmt.Fprintf(&list, "- and %d more, which `search_guidance` finds\n", len(g.Listed)-i)
			break
		}
		list.WriteString(line)
	}
	return strings.TrimSpace(list.String())
}

func (g Guide) folders() (folders []string) {
	for _, skill := range slices.Concat(g.Whole, g.Listed) {
		if skill.Folder != "" {
			folders = append(folders, skill.Folder)
		}
	}
	return folders
}
