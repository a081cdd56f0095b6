package plain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/extend/bundle"
	"keel/policy"
	"keel/policy/board"
)

// ErrNoItems is a folder or a zip with nothing that keel can read.
var ErrNoItems = errors.New("it holds no catalog: there is no SKILL.md, and no item in a folder such as agents/, rules/ or skills/")

// Load reads the catalog's files in dir, and no others. dir may also be one skill's folder, or a folder of those.
func Load(dir string) (bundle.Files, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var own, skills []string
	for _, entry := range entries {
		_, noSkill := os.Stat(filepath.Join(dir, entry.Name(), skillFile))
		switch {
		case strings.EqualFold(entry.Name(), skillFile):
			return bundle.Read(dir, ".")
		case noSkill == nil:
			skills = append(skills, entry.Name())
		case slices.Contains(folders(), strings.ToLower(entry.Name())):
			own = append(own, entry.Name())
		}
	}
	if len(own) > 0 {
		return bundle.Read(dir, own...)
	}
	return bundle.Read(dir, skills...)
}

// Read reads a catalog, and checks each item by itself. Its error names every file that is wrong.
func Read(files bundle.Files) (c Catalog, err error) {
	var problems []error
	entries := group(files)
	if len(entries) > maxItems {
		return c, fmt.Errorf("it has more than %d items: split it", maxItems)
	}
	for _, e := range entries {
		item, err := c.read(e)
		if err == nil {
			err = cmp.Or(policy.Changeable(item.Ref()), Check(item))
		}
		if err == nil {
			c.Items = append(c.Items, item)
		} else if len(problems) < 20 {
			problems = append(problems, fmt.Errorf("%s: %w", e.path, err))
		}
	}
	return c, cmp.Or(errors.Join(problems...), c.Sort())
}

// entry is an item's own file, with the files that it carries.
type entry struct {
	folder, name, path string
	data               []byte
	carried            bundle.Files
	// dir is the folder of those.
	dir string
}

// group sorts files into items. A file that lies in none of the catalog's folders is no part of it.
func group(files bundle.Files) (entries []*entry) {
	carriers := map[string]*entry{}
	carrier := func(folder, name, dir string) *entry {
		if carriers[dir] == nil {
			carriers[dir] = &entry{folder: folder, name: name, path: dir, dir: dir, carried: bundle.Files{}}
			entries = append(entries, carriers[dir])
		}
		return carriers[dir]
	}
	skills := map[string]bool{}
	for name := range files {
		skills[path.Dir(name)] = skills[path.Dir(name)] || strings.EqualFold(path.Base(name), skillFile)
	}
	// A skill at the top counts only where there is none of the catalog's folders.
	bare := !slices.ContainsFunc(files.Paths(), func(name string) bool {
		top, _, _ := strings.Cut(name, "/")
		return !skills[top] && slices.Contains(folders(), strings.ToLower(top))
	})
	for _, name := range files.Paths() {
		top, rest, _ := strings.Cut(name, "/")
		second, below, nested := strings.Cut(rest, "/")
		folder, stem := strings.ToLower(top), strings.TrimSuffix(rest, path.Ext(rest))
		var e *entry
		switch {
		case skills["."]:
			e, below = carrier("skills", "", "."), name
		case skills[top] && bare:
			e, below = carrier("skills", top, top), rest
		case !slices.Contains(folders(), folder) || rest == "" || rest == "README.md":
			continue
		case nested && (folder == "skills" || folder == "knowledge"):
			e = carrier(folder, second, top+"/"+second)
		default:
			if e = carriers[top+"/"+stem]; folder != "knowledge" || e != nil && e.data != nil {
				e = carrier(folder, stem, name)
			} else {
				e = carrier(folder, stem, top+"/"+stem)
			}
			below = ""
		}
		if below == "" || e.folder == "skills" && strings.EqualFold(below, skillFile) {
			e.path, e.data = name, append([]byte{}, files[name].Data...)
		} else {
			e.carried[below] = files[name]
		}
	}
	return entries
}

func (c *Catalog) read(e *entry) (item policy.Item, err error) {
	text, isText := policy.Decode(e.data)
	name, suffix := policy.Name(e.name), strings.ToLower(path.Ext(e.path))
	switch markdown := e.folder == "agents" || e.folder == "rules"; {
	case e.folder == "skills" && !strings.EqualFold(path.Base(e.path), skillFile):
		return nil, fmt.Errorf("a skill is skills/NAME/%s", skillFile)
	case e.folder != "skills" && e.data != nil && (strings.Contains(name, "/") || markdown && suffix != ".md" || !markdown && suffix != ".yaml" && suffix != ".yml"):
		wanted := ".yaml"
		if markdown {
			wanted = ".md"
		}
		return nil, fmt.Errorf("%s/ holds only files named NAME%s: rename it, or move it away", e.folder, wanted)
	case e.data != nil && strings.TrimSpace(text) == "":
		return nil, errors.New("it is empty: give it fields, or remove it")
	case !isText:
		return nil, errors.New("it is not UTF-8 text: save it as UTF-8")
	case len(text) > maxText+maxText/10:
		return nil, errors.New("it has more than 1 MB: shorten it")
	}
	switch e.folder {
	case "skills":
		g, notes, err := readSkill(e.name, text)
		g.Bundle, c.Notes = c.Carry(e.carried), append(c.Notes, notes...)
		return g, err
	case "knowledge":
		f := knowledgeFile{Name: name}
		if err = fromYAML(text, &f); f.Source != "" && len(e.carried) > 0 {
			err = fmt.Errorf("it has a source, and also documents in knowledge/%s/: keep one of the two", e.name)
		}
		item = policy.Guidance{Name: policy.Name(f.Name), Kind: policy.Knowledge, Description: f.Description, Source: f.Source, Branch: f.Branch, Bundle: c.Carry(e.carried)}
	case "rules":
		f := ruleFile{Name: name}
		text, err = readFront(text, &f)
		item = policy.Guidance{Name: policy.Name(f.Name), Kind: policy.Rule, Description: f.Description, Global: f.Global, Text: text}
	case "agents":
		a := policy.Agent{Handle: name}
		if text, err = readFront(text, &a); a.Prompt != "" {
			err = errors.New("the prompt is the text below the front matter: move it there")
		}
		if a.Prompt, a.Handle = text, policy.Name(a.Handle); a.Provider == "" && a.Command != "" {
			a.Provider = policy.Custom
		}
		item = a
	case string(policy.Workflows):
		item, err = readYAML(text, policy.Workflow{Name: name, Kind: policy.Code})
	case string(policy.Projects):
		item, err = readYAML(text, policy.Project{Name: name})
	case string(policy.Extensions):
		item, err = readYAML(text, policy.Extension{Name: name})
	default:
		item, err = readYAML(text, board.Board{Name: name})
	}
	if err == nil && item.Ref().Name != name {
		err = fmt.Errorf("the file is named %q and its item %.80q: make them the same", name, item.Ref().Name)
	}
	return item, err
}

func readFront[T any](text string, into *T) (body string, err error) {
	front, body, err := split(text)
	if err != nil {
		return "", err
	}
	return body, fromYAML(front, into)
}

func readYAML[T policy.Item](text string, item T) (policy.Item, error) {
	err := fromYAML(text, &item)
	return item, err
}

// Found is a file of a catalog as keel would write it, and where it really lies.
type Found struct {
	bundle.File
	Path string
}

// Respell reads the catalog in dir, by the paths that keel would give its files. A file that cannot be read stays as it is.
func Respell(dir string) (map[string]Found, error) {
	files, err := Load(dir)
	found := map[string]Found{}
	for _, e := range group(files) {
		if e.folder == "skills" && !strings.HasPrefix(strings.ToLower(e.path), "skills/") {
			return nil, errors.New("it is a skill, or a folder of skills: name the folder above skills/")
		}
		name, file := e.path, bundle.File{Data: e.data}
		if item, err := new(Catalog).read(e); err == nil {
			spelled, text, _ := Spell(item)
			name, file.Data = spelled, []byte(text)
		}
		if e.data != nil {
			found[name] = Found{file, e.path}
		} else if file.Data != nil {
			found[name] = Found{File: file} // A folder of documents stands for its base's file.
		}
		for below, file := range e.carried {
			found[path.Join(e.folder, policy.Name(e.name), below)] = Found{file, path.Join(e.dir, below)}
		}
	}
	return found, err
}
