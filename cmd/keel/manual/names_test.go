package manual

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	kt "keel/cmd/keel/keeltest"
	"keel/config"
)

// help is what `keel help` says of a command. Asking for it runs nothing.
type help struct {
	path  string
	flags []string
	// operands is false for a command that takes only its subcommands.
	operands bool
	below    map[string]*help
}

func helpOf(w *kt.World, path ...string) *help {
	text := w.Keel(append([]string{"help"}, path...)...).Stdout
	_, text, _ = strings.Cut(text, "Usage:\n")
	usage, _, _ := strings.Cut(text, "\n")
	commands, flags, _ := strings.Cut(text, "\nFlags:\n")
	h := &help{path: strings.Join(append([]string{"keel"}, path...), " "), operands: usage != strings.ToLower(usage), below: map[string]*help{}}
	for _, match := range regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`).FindAllStringSubmatch(flags, -1) {
		h.flags = append(h.flags, match[1:]...)
	}
	for _, match := range regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`).FindAllStringSubmatch(commands, -1) {
		if match[1] != "keel" {
			h.below[match[1]] = helpOf(w, append(slices.Clone(path), match[1])...)
		}
	}
	return h
}

// find follows the words after "keel" to their command, and checks their flags.
func (h *help) find(words []string) (*help, error) {
	for len(words) > 0 && h.below[words[0]] != nil {
		h, words = h.below[words[0]], words[1:]
	}
	if len(words) > 0 && len(h.below) > 0 && !h.operands && !strings.HasPrefix(words[0], "-") {
		return h, fmt.Errorf("%s has no command %s", h.path, words[0])
	}
	for _, word := range words {
		if flag := regexp.MustCompile(`^--?[a-z][\w-]*`).FindString(word); flag != "" && !slices.Contains(h.flags, flag) {
			return h, fmt.Errorf("%s has no flag %s", h.path, flag)
		}
	}
	return h, nil
}

// callsOfKeel gives the words after each "keel" that starts a command, less what is quoted.
func callsOfKeel(line string) (calls [][]string) {
	line = regexp.MustCompile(`'[^']*'|"[^"]*"`).ReplaceAllString(line, "TEXT")
	starts := regexp.MustCompile(`(?:^|[|&;(]|=\S+ |run \./cmd/|docker run .* ) *keel ([^|&;()<>]+)`)
	for _, match := range starts.FindAllStringSubmatch(line, -1) {
		calls = append(calls, strings.Fields(match[1]))
	}
	return calls
}

func TestTheManualHasEveryCommandAndNoOther(t *testing.T) {
	t.Parallel()
	keel, shown := helpOf(world(t)), map[*help]bool{}
	for _, p := range pages(t) {
		lines := slices.Clone(p.spans)
		for _, c := range p.commands() {
			lines = append(lines, c.line)
		}
		for _, line := range lines {
			for _, words := range callsOfKeel(line) {
				found, err := keel.find(words)
				if shown[found] = true; err != nil {
					t.Errorf("%s: `%s`: %v", p.path, line, err)
				}
			}
		}
	}
	var visit func(h *help)
	visit = func(h *help) {
		if len(h.below) == 0 && !shown[h] && !strings.HasPrefix(h.path, "keel completion") {
			t.Errorf("no page shows %s", h.path)
		}
		for _, sub := range h.below {
			visit(sub)
		}
	}
	visit(keel)
}

func TestTheManualHasAllThatAClientIsOffered(t *testing.T) {
	t.Parallel()
	c, named := world(t).Connect(), map[string]bool{}
	for _, p := range pages(t) {
		if p.path == "docs/tools.md" || p.path == "docs/guides/clients.md" {
			for _, name := range slices.Concat(p.anchors, p.spans) {
				named[name] = true
			}
		}
	}
	offered := func(name string, err error) {
		if name, _, _ = strings.Cut(name, "{?"); err != nil || !named[name] {
			t.Errorf("the reference lacks %s (%v)", name, err)
		}
	}
	for tool, err := range c.ClientSession.Tools(t.Context(), nil) {
		offered(tool.Name, err)
	}
	for prompt, err := range c.Prompts(t.Context(), nil) {
		offered(prompt.Name, err)
	}
	for resource, err := range c.Resources(t.Context(), nil) {
		offered(resource.URI, err)
	}
	for template, err := range c.ResourceTemplates(t.Context(), nil) {
		offered(template.URITemplate, err)
	}
}

func TestTheManualNamesNoSettingThatIsGone(t *testing.T) {
	t.Parallel()
	keys := append(config.Keys(), "providers.NAME.path", "config.yaml", "config.toml", "worker.log")
	for _, p := range pages(t) {
		for _, span := range p.spans {
			section, _, dotted := strings.Cut(span, ".")
			ours := slices.ContainsFunc(config.Keys(), func(key string) bool { return strings.HasPrefix(key, section+".") })
			if dotted && ours && !strings.Contains(span, " ") && !slices.Contains(keys, span) {
				t.Errorf("%s: there is no setting %s", p.path, span)
			}
		}
	}
}

// A row of the configuration's tables has keys, and their defaults in the same order.
func TestTheConfigurationHasEverySettingWithItsDefault(t *testing.T) {
	for _, key := range config.Keys() {
		t.Setenv(config.Variable(key), "")
	}
	t.Setenv("CI", "")
	t.Setenv("KEEL_HOME", t.TempDir())
	defaults, err := config.Load(pflag.NewFlagSet("", pflag.ContinueOnError))
	text, readErr := os.ReadFile(kt.Root() + "/docs/configuration.md")
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	defaults.Home = ""
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\| ?(.*?) \\|").FindAllStringSubmatch(string(text), -1) {
		cells := func(i int) []string { return strings.Split(strings.ReplaceAll(row[i], "`", ""), ", ") }
		for i, key := range cells(1) {
			documented[key] = cells(2)[min(i, len(cells(2))-1)]
		}
	}
	for _, key := range config.Keys() {
		said, found := documented[regexp.MustCompile(`^providers\.\w+\.path$`).ReplaceAllString(key, "providers.NAME.path")]
		if span, err := time.ParseDuration(said); err == nil && said != "0" {
			said = span.String()
		}
		if value := setting(reflect.ValueOf(defaults), key); !found {
			t.Errorf("docs/configuration.md lacks %s", key)
		} else if !value.IsZero() && said != fmt.Sprint(value) {
			t.Errorf("the default of %s is %v, and docs/configuration.md says %q", key, value, said)
		}
	}
}

func setting(value reflect.Value, key string) reflect.Value {
	for name := range strings.SplitSeq(key, ".") {
		for field, inner := range value.Fields() {
			if field.Tag.Get("mapstructure") == name {
				value = inner
				break
			}
		}
	}
	return value
}
