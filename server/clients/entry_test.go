package clients

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"pgregory.net/rapid"
)

func jsonFile() configFile { return configFile{parse: parseJSONC, servers: "servers"} }
func tomlFile() configFile { return configFile{parse: parseTOML, servers: "servers"} }

func TestEditsMatchTheFilesStyle(t *testing.T) {
	for name, c := range map[string]struct {
		file          configFile
		before, after string
	}{
		"new JSON": {jsonFile(), "", "{\n  \"servers\": {\n    \"keel\": {\n      \"command\": \"/bin/keel\",\n      \"args\": [\"serve\"]\n    }\n  }\n}\n"},
		"comment, tabs, BOM and CRLF": {
			jsonFile(), bom + "{\r\n\t\"servers\": {\r\n\t\t\"a\": {} // mine\r\n\t}\r\n}",
			bom + "{\r\n\t\"servers\": {\r\n\t\t\"a\": {}, // mine\r\n\t\t\"keel\": {\r\n\t\t\t\"command\": \"/bin/keel\",\r\n\t\t\t\"args\": [\"serve\"]\r\n\t\t}\r\n\t}\r\n}",
		},
		"one line": {jsonFile(), `{"a":1,}`, `{"a":1, "servers": { "keel": { "command": "/bin/keel", "args": ["serve"] } },}`},
		"moved keel in JSON": {
			jsonFile(), `{"servers":{"keel":{"env":{"A":"b"},"command":/**/"/old/keel","args":["--read-only"]}}}`,
			`{"servers":{"keel":{"env":{"A":"b"},"command":/**/"/bin/keel","args":["--read-only"]}}}`,
		},
		"new TOML":           {tomlFile(), "model = 'x' # mine", "model = 'x' # mine\n\n[servers.keel]\ncommand = \"/bin/keel\"\nargs = [\"serve\"]\n"},
		"moved keel in TOML": {tomlFile(), "[servers.'keel']\r\ncommand = '''keel''' # mine\r\n", "[servers.'keel']\r\ncommand = \"/bin/keel\" # mine\r\n"},
	} {
		if got, _, err := c.file.withKeel(c.before, Options{Command: "/bin/keel"}); got != c.after {
			t.Errorf("%s: %v\n got %q\nwant %q", name, err, got, c.after)
		}
	}
}

func TestAnEntryOfTheUsersOwnIsKept(t *testing.T) {
	for _, entry := range []string{`url = "http://localhost:8080"`, `command = "docker"`} {
		if _, _, err := tomlFile().withKeel("[servers.keel]\n"+entry, Options{Command: "/bin/keel"}); !errors.Is(err, errOwnEntry) {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}

func TestRefusalsNameTheLineAndCause(t *testing.T) {
	for _, c := range []struct {
		parse      parser
		text, want string
	}{
		{parseJSON, "{\n// comment\n}", "line 2: invalid character '/'"},
		{parseJSON, "{\n\"a\": 1", "line 2: unexpected end"},
		{parseJSONC, "{\n\"a\": 1\n\"b\": 2}", "line 3, column 1: invalid character"},
		{parseJSONC, "\n[]", "line 2: the file must be an object"},
		{parseJSONC, "{\n\"servers\": []}", "line 2: servers must be an object"},
		{parseTOML, "a = 1\nb = oops", "line 2: "},
		{parseTOML, "[a]\n[b]\n[a]", "line 3: table a already exists"},
		{parseTOML, "\n[[servers]]", "line 2: servers must be a table"},
		{parseTOML, "[servers]\nkeel = 'yes'", "line 2: servers.keel must be a table"},
	} {
		_, _, err := configFile{parse: c.parse, servers: "servers"}.withKeel(c.text, Options{Command: "/bin/keel"})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

type settings struct {
	Note    string
	Servers map[string]server
}

type server struct {
	Command string
	Args    []string
	Env     map[string]string
}

// checkEdit holds an edit to an independent decoder's view of the file, before and after.
func checkEdit(t *rapid.T, file configFile, before string, decode func([]byte, any) error) {
	if rapid.Bool().Draw(t, "CRLF") {
		before = strings.ReplaceAll(before, "\n", "\r\n")
	}
	options := Options{Command: `/it's a "dir" \é&/keel`, ServerEnv: map[string]string{"MINE": "default", "A.B": "added"}}
	after, _, err := file.withKeel(before, options)
	want, got := settings{Servers: map[string]server{}}, settings{}
	if err := errors.Join(err, decode([]byte(before), &want), decode([]byte(after), &got)); err != nil {
		t.Fatalf("%v\n%s\n%s", err, before, after)
	}
	mine := cmp.Or(want.Servers["keel"].Env["MINE"], "default")
	want.Servers["keel"] = server{Command: options.Command, Args: []string{"serve"}, Env: map[string]string{"MINE": mine, "A.B": "added"}}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v\n%s", got, want, after)
	}
	rest := after
	for _, kept := range before {
		var found bool
		if _, rest, found = strings.Cut(rest, string(kept)); !found {
			t.Fatalf("text was lost:\n%s\n%s", before, after)
		}
	}
	if again, status, err := file.withKeel(after, options); again != after || status != Unchanged {
		t.Fatalf("second run: %s, %v\n%s", status, err, again)
	}
}

func TestAnyJSONKeepsItsTextAndMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gap := func() string {
			return rapid.SampledFrom([]string{"", "", " ", "\n", "\n\t", "/* }, */", " // \"keel\": { \n"}).Draw(t, "gap")
		}
		object := func(members ...[2]string) string {
			var parts []string
			for _, member := range rapid.Permutation(members).Draw(t, "order") {
				if rapid.IntRange(0, 3).Draw(t, "present") > 0 {
					parts = append(parts, gap()+member[0]+gap()+":"+gap()+member[1]+gap())
				}
			}
			if len(parts) > 0 && rapid.Bool().Draw(t, "trailing comma") {
				parts = append(parts, "")
			}
			return "{" + strings.Join(parts, ",") + gap() + "}"
		}
		keel := object([2]string{`"env"`, object([2]string{`"MINE"`, `"kept"`})})
		servers := object([2]string{`"other"`, `{"command": "x"}`}, [2]string{`"k\u0065el"`, keel})
		text := gap() + object([2]string{`"note"`, `"// {"`}, [2]string{`"servers"`, servers}) + gap()
		checkEdit(t, jsonFile(), text, func(data []byte, into any) error {
			data, err := hujson.Standardize(data)
			return errors.Join(err, json.Unmarshal(data, into))
		})
	})
}

func TestAnyTOMLKeepsItsTextAndMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
		text := pick("", "# [servers.keel]\n", "note = '''\n[servers.keel]\n'''\n") + pick(
			"", "[servers]", "servers = {}", "[servers.other]\ncommand = 'x'", "servers.other.command = 'x'",
			"servers = { other = { command = 'x' } }", "servers = { keel.env.MINE = 'kept' }",
			"servers.keel.env = { MINE = 'kept' }", "[servers]\nkeel = {\n  env = {}, # 1.1\n}", "[servers]\nkeel.env.MINE = 'kept'",
			"[ servers . \"keel\" ]", "[servers.keel.env]\nMINE = 'kept'", "[servers.keel]\nargs = [\n 'serve', # x\n]",
			"[servers.keel]\nenv.MINE = 'kept'\n[servers.other]", "[servers.keel]\ntools = { a = [\n1] }\n[servers.keel.env]",
		) + pick("", " # comment") + pick("", "\n", "\n\n[last]\nx = 1", "\n[[list]]\n")
		checkEdit(t, tomlFile(), text, toml.Unmarshal)
	})
}
