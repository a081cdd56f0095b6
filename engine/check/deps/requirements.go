package deps

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"keel/config/pattern"
	"keel/engine/check/suite"
)

// Requirement is a Python package that a file asks of an index.
type Requirement struct {
	File string
	// Name is normalised, and Text is the whole requirement, markers included.
	Name, Text string
	// Range is the versions that it allows, and lies at Offset in the file.
	Range  string
	Offset int
}

const versionBound = `[<>=!~]=?=? *[\w.*+!-]+`

var requirementForm = pattern.Lazy(`^\x{feff}?\s*(([A-Za-z0-9][\w.-]*)(?: *\[[\w., -]*\])?(?: *(` + versionBound + `(?: *, *` + versionBound + `)*))?(?: *;[^#\\\r\n]*)?)\s*(?:$|#|\\|--hash)`)

// PythonName spells a package's name as an index compares it.
func PythonName(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_.", r) }), "-")
}

// Requirements reads the requirements files among names, and the dependencies of each pyproject.toml.
func Requirements(files fs.FS, names []string) (all []Requirement) {
	for _, name := range names {
		isList := path.Ext(name) == ".txt" && (strings.Contains(path.Base(name), "requirements") || path.Base(path.Dir(name)) == "requirements")
		if !isList && path.Base(name) != "pyproject.toml" || suite.IsAside(name) {
			continue
		}
		add := func(text string, offset int) {
			if at := requirementForm().FindStringSubmatchIndex(text); at != nil {
				if at[6] < 0 {
					at[6] = at[2] + len(strings.TrimSpace(strings.Split(text[at[2]:at[3]], ";")[0]))
					at[7] = at[6]
				}
				all = append(all, Requirement{name, PythonName(text[at[4]:at[5]]), strings.TrimSpace(text[at[2]:at[3]]), text[at[6]:at[7]], offset + at[6]})
			}
		}
		data, _ := fs.ReadFile(files, name)
		if !isList {
			projectRequirements(data, add)
			continue
		}
		offset := 0
		for line := range strings.Lines(string(data)) {
			add(line, offset)
			offset += len(line)
		}
	}
	return all
}

func projectRequirements(data []byte, add func(text string, offset int)) {
	text := strings.TrimPrefix(string(data), "\ufeff")
	key := func(node *unstable.Node) (dotted string) {
		for parts := node.Key(); parts.Next(); {
			dotted += "." + string(parts.Node().Data)
		}
		return dotted
	}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	for table := ""; parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind != unstable.KeyValue {
			table = key(node)
			continue
		}
		name := table + key(node)
		if name != ".project.dependencies" && name != ".tool.uv.dev-dependencies" &&
			!strings.HasPrefix(name, ".project.optional-dependencies.") && !strings.HasPrefix(name, ".dependency-groups.") {
			continue
		}
		for items := node.Value().Children(); items.Next(); {
			if item := items.Node(); item.Kind == unstable.String {
				add(string(item.Data), len(data)-len(text)+int(item.Raw.Offset)+1)
			}
		}
	}
}

// newRequirements lists what the tree asks for, and the user's checkout does not.
func (t Tree) newRequirements() (texts []string) {
	usual := Requirements(os.DirFS(t.Repo.Root), t.Names)
	for _, r := range Requirements(os.DirFS(t.Path), t.Names) {
		if !slices.ContainsFunc(usual, func(u Requirement) bool { return u.Text == r.Text && u.File == r.File }) {
			texts = append(texts, r.Text)
		}
	}
	return texts
}

// installRequirements installs into the tree's own environment, where a package hides the user's version of it.
func (t Tree) installRequirements(ctx context.Context, venv string, texts []string) error {
	if len(texts) == 0 || t.Setup.Command != "" {
		return nil
	}
	list := filepath.Join(venv, "requirements.txt")
	if err := os.WriteFile(list, []byte(strings.Join(texts, "\n")+"\n"), 0o666); err != nil {
		return err
	}
	const command = `if python3 -c 'import pip' 2>/dev/null; then pip='python3 -m pip'; else pip='uv pip'; fi; $pip install -r "$VIRTUAL_ENV/requirements.txt"`
	return t.install(ctx, ".", command, append(t.activate(nil, venv), "PIP_DISABLE_PIP_VERSION_CHECK=1", "PYTHONDONTWRITEBYTECODE=1"))
}

// Interpreter is the Python that the user most likely runs the tests with, or "".
func (t Tree) Interpreter() string {
	if found := t.interpreters(); len(found) > 0 {
		return found[0]
	}
	return ""
}
