// Package plain spells the catalog as YAML and Markdown files, for git and for packages.
//
// A file's name is its item's, and its fields are those of the item's resource.
package plain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"keel/engine/extend/bundle"
	"keel/policy"
	"keel/policy/board"
)

const (
	skillFile = "SKILL.md"
	maxText   = 1_000_000
	maxItems  = 5000
)

// Catalog is some items, with the files that they carry.
type Catalog struct {
	Items []policy.Item
	// Bundles holds those files by [policy.Guidance.Bundle].
	Bundles map[string]bundle.Files
	// Notes say what was odd, or was left out.
	Notes []string
}

// Carry keeps an item's files, and returns their digest.
func (c *Catalog) Carry(files bundle.Files) string {
	if c.Bundles == nil {
		c.Bundles = map[string]bundle.Files{}
	}
	digest := files.Digest()
	if digest != "" {
		c.Bundles[digest] = files
	}
	return digest
}

// Sort orders the items by URI, and refuses two of one name.
func (c *Catalog) Sort() error {
	slices.SortFunc(c.Items, func(a, b policy.Item) int { return cmp.Compare(a.Ref().URI(), b.Ref().URI()) })
	for i := 1; i < len(c.Items); i++ {
		if ref := c.Items[i].Ref(); ref == c.Items[i-1].Ref() {
			return fmt.Errorf("two files are %s: rename one. Rules, skills and knowledge bases share their names", ref.URI())
		}
	}
	return nil
}

// Files spells the catalog.
func (c Catalog) Files() (bundle.Files, error) {
	files := bundle.Files{}
	for _, item := range c.Items {
		name, text, err := Spell(item)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", item.Ref().URI(), err)
		}
		if g, ok := item.(policy.Guidance); ok {
			files.Graft(strings.TrimSuffix(strings.TrimSuffix(name, "/"+skillFile), ".yaml"), c.Bundles[g.Bundle])
		}
		files[name] = bundle.File{Data: []byte(text)}
	}
	return files, nil
}

// What the files of guidance hold. The rest follows from where they lie.
type (
	ruleFile struct {
		Name        string `json:"name,omitempty"`
		Description string `json:"description,omitempty"`
		Global      bool   `json:"global,omitempty"`
	}
	knowledgeFile struct {
		Name        string `json:"name"`
		Description string `json:"description,omitempty"`
		Source      string `json:"source,omitempty"`
		Branch      string `json:"branch,omitempty"`
	}
)

// Spell returns the path and the text of an item's own file.
func Spell(item policy.Item) (name, text string, err error) {
	ref := item.Ref()
	switch item := item.(type) {
	case policy.Agent:
		prompt := item.Prompt
		item.Prompt = ""
		text, err = toYAML(item)
		return "agents/" + ref.Name + ".md", join(text, prompt), err
	case policy.Guidance:
		switch item.Kind {
		case policy.Skill:
			text, err = writeSkill(item)
			return "skills/" + ref.Name + "/" + skillFile, text, err
		case policy.Knowledge:
			text, err = toYAML(knowledgeFile{item.Name, item.Description, item.Source, item.Branch})
			return "knowledge/" + ref.Name + ".yaml", text, err
		}
		text, err = toYAML(ruleFile{"", item.Description, item.Global})
		return "rules/" + ref.Name + ".md", join(text, item.Text), err
	}
	text, err = toYAML(item)
	return string(ref.Shelf) + "/" + ref.Name + ".yaml", text, err
}

func folders() []string {
	return []string{"agents", "rules", "skills", "knowledge", string(policy.Workflows), string(policy.Projects), string(policy.Extensions), string(board.Shelf)}
}

// Differences names the fields in which two items differ. It is empty where their files would be the same.
func Differences(a, b policy.Item) (names []string) {
	var sides [2]map[string]json.RawMessage
	var texts [2]string
	for i, item := range []policy.Item{a, b} {
		data, _ := json.Marshal(item) // Items are plain data.
		_ = json.Unmarshal(data, &sides[i])
		name, text, _ := Spell(item)
		texts[i] = name + text + string(sides[i]["bundle"])
	}
	for i, side := range sides {
		for name, value := range side {
			if texts[0] != texts[1] && string(sides[1-i][name]) != string(value) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
