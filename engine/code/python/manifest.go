package python

import (
	"cmp"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"keel/engine/code/source"
)

// The keys under which a manifest's settings are kept, whichever file and spelling they come in.
const (
	keyPytest     = "pytest."
	keyPackageDir = "package-dir."
	keyRoot       = "root"
	keyScript     = "script"
	keyCommand    = "command"
	keyPlugin     = "plugin"
)

type manifest struct{ source.Facts }

// scanManifest keeps the settings that bear on imports and tests. Of a damaged file it keeps what comes first.
func scanManifest(file string, src []byte) source.Facts {
	m := manifest{source.Facts{Declares: []string{declManifest}}}
	if path.Ext(file) == ".toml" {
		m.readTOML(src)
	} else {
		m.readINI(string(src))
	}
	return m.Facts
}

func (m *manifest) readTOML(src []byte) {
	var parser unstable.Parser
	parser.Reset(src)
	for table := ""; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			m.readValue(table, node)
		} else {
			table = dottedKey("", node)
		}
	}
}

func (m *manifest) readValue(key string, node *unstable.Node) {
	switch node.Kind {
	case unstable.KeyValue:
		m.readValue(dottedKey(key, node), node.Value())
	case unstable.Array, unstable.InlineTable:
		for children := node.Children(); children.Next(); {
			m.readValue(key, children.Node())
		}
	case unstable.String:
		m.set(key, string(node.Data))
	}
}

func dottedKey(key string, node *unstable.Node) string {
	for parts := node.Key(); parts.Next() && len(key) < maxName; {
		key += "." + string(parts.Node().Data)
	}
	return key
}

func (m *manifest) readINI(text string) {
	section, key := "", ""
	for line := range strings.Lines(text) {
		value := strings.TrimSpace(line)
		switch {
		case value == "" || value[0] == '#' || value[0] == ';':
			continue
		case line[0] == '[':
			section, _, _ = strings.Cut(value[1:], "]")
			continue
		case line[0] != ' ' && line[0] != '\t':
			at := strings.IndexAny(value, "=:")
			key, value = strings.TrimSpace(value[:max(at, 0)]), strings.TrimSpace(value[at+1:])
		}
		if value != "" && len(section)+len(key) < maxName {
			m.set("."+section+"."+key, value)
		}
	}
}

// set takes one value of a key that starts with a dot.
func (m *manifest) set(key, value string) {
	keep := func(key string, values ...string) {
		m.Refs = append(m.Refs, source.Ref{Kind: refSetting, Text: key, Names: values})
	}
	for _, section := range [...]string{".tool.pytest.ini_options.", ".tool.pytest.", ".tool:pytest.", ".pytest."} {
		if name, ok := strings.CutPrefix(key, section); ok {
			keep(keyPytest+name, strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(value))...)
			return
		}
	}
	// INI files spell a table as lines of "name = value".
	name, target, isPair := strings.Cut(value, "=")
	if name, target = strings.TrimSpace(name), strings.TrimSpace(target); !isPair {
		name, target = "", value
	}
	switch {
	case strings.HasPrefix(key, ".tool.setuptools.package-dir."):
		keep(keyPackageDir+key[len(".tool.setuptools.package-dir."):], value)
	case key == ".options.package_dir":
		keep(keyPackageDir+name, target)
	case strings.HasSuffix(key, "packages.find.where"), key == ".tool.poetry.packages.from", key == ".tool.maturin.python-source":
		keep(keyRoot, value)
	case strings.HasPrefix(key, ".project.scripts."), strings.HasPrefix(key, ".project.gui-scripts."),
		strings.HasPrefix(key, ".tool.poetry.scripts."), strings.Contains(key, ".console_scripts"):
		keep(keyScript, target)
		keep(keyCommand, cmp.Or(name, key[strings.LastIndexByte(key, '.')+1:]))
	case strings.HasPrefix(key, ".project.entry-points."), strings.HasPrefix(key, ".tool.poetry.plugins."),
		strings.HasPrefix(key, ".options.entry_points."):
		keep(keyPlugin, target)
	}
}

// setting gives all values of a key.
func setting(facts source.Facts, key string) []string {
	var values []string
	for _, ref := range facts.Refs {
		if ref.Kind == refSetting && ref.Text == key {
			values = append(values, ref.Names...)
		}
	}
	return values
}
