package clients

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"keel/engine/workspace"
)

//go:embed plan_rules.md
var planRules string

const rulesFile = "AGENTS.md"

// PlanOptions says how a repository is to be set up for work from a PLAN.md.
type PlanOptions struct {

	// Command is keel's absolute path, and OnPath says that the name alone finds it.
	Command string
	OnPath  bool
	DryRun  bool

	root string
	// hooksDir is where git looks for hooks. sharedHooks says that other repositories' git may look there too.
	hooksDir    string
	sharedHooks bool
}

// InstallPlan adds the rules for plan files, the files that lead each agent to them, and the hooks that enforce them.
// Like [Register], it is safe to repeat and goes on after a file that fails.
func InstallPlan(ctx context.Context, repo *workspace.Repo, o PlanOptions) (results []Result, err error) {
	if err := o.locate(ctx, repo); err != nil {
		return nil, err
	}
	note := func(client, path string, status Status, failure error) {
		result := Result{Client: client, File: path, Status: status}
		if failure != nil {
			result.Status, result.Detail = Failed, failure.Error()
			err = errors.Join(err, fmt.Errorf("left %s as it is: %w", path, failure))
		}
		results = append(results, result)
	}
	for _, f := range []struct {
		client, name string
		change       func(string) (string, error)
	}{
		{"all agents", rulesFile, func(text string) (string, error) {
			return withBlock(text, "<!-- keel: plan rules -->", planRules, "<!-- keel: end of plan rules -->", len(text))
		}},
		{"claude-code", "CLAUDE.md", o.importing("CLAUDE.md", "@"+rulesFile)},
		{"claude-code", ".claude/settings.json", o.withWriteHook},
		{"gemini-cli", "GEMINI.md", o.importing("GEMINI.md", "@./"+rulesFile)},
		{"aider", ".aider.conf.yml", withAiderRules},
	} {
		path := filepath.Join(o.root, f.name)
		status, failure := Failed, o.leadsOut(path)
		if failure == nil {
			status, failure = o.edit(path, 0o666, f.change)
		}
		note(f.client, path, status, failure)
	}
	path := o.commitHookPath()
	status, failure := o.installCommitHook(path)
	note("git", path, status, failure)
	return results, err
}

// leadsOut keeps a link in a cloned repository from having keel write to some other file of the user's.
func (o PlanOptions) leadsOut(path string) error {
	for ; path != o.root; path = filepath.Dir(path) {
		if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(target, o.root+string(filepath.Separator)) {
			return fmt.Errorf("it leads out of the repository, to %s: replace the link with a copy", target)
		}
	}
	return nil
}

func (o PlanOptions) edit(path string, mode fs.FileMode, change func(string) (string, error)) (Status, error) {
	return rewrite(path, mode, o.DryRun, func(original string) (string, Status, error) {
		if strings.Contains(original, "\x00") {
			return "", Failed, errors.New("it is not UTF-8 text: save it as UTF-8")
		}
		text, hasBOM := strings.CutPrefix(original, bom)
		text, err := change(text)
		if hasBOM {
			text = bom + text
		}
		switch original {
		case text:
			return text, Unchanged, err
		case "":
			return text, Added, err
		}
		return text, Updated, err
	})
}

// inserted puts whole lines into text, with the text's own line ends.
func inserted(text string, at int, lines string) string {
	if at > 0 && text[at-1] != '\n' {
		lines = "\n" + lines
	}
	return text[:at] + strings.ReplaceAll(lines, "\n", newlineOf(text)) + text[at:]
}

// withBlock keeps body between two marks, which it adds at the given offset if the text has none.
func withBlock(text, begin, body, end string, at int) (string, error) {
	before, rest, found := strings.Cut(text, begin)
	if !found {
		if at > 0 {
			begin = "\n" + begin
		}
		return inserted(text, at, begin+"\n"+body+end+"\n"), nil
	}
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", unreadable(lineOf(text, len(before)), fmt.Sprintf("keel's part lacks its last line, %q", end))
	}
	return before + strings.ReplaceAll(begin+"\n"+body+end, "\n", newlineOf(text)) + after, nil
}

// importing adds the line by which an agent's own file takes in the rules, unless it is the rules' file under another name.
func (o PlanOptions) importing(name, line string) func(string) (string, error) {
	return func(text string) (string, error) {
		own, _ := os.Stat(filepath.Join(o.root, name))
		rules, _ := os.Stat(filepath.Join(o.root, rulesFile))
		if os.SameFile(own, rules) || slices.ContainsFunc(strings.Fields(text), func(word string) bool { return word == "@"+rulesFile || word == "@./"+rulesFile }) {
			return text, nil
		} else if text != "" {
			return inserted(text, len(text), "\n"+line+"\n"), nil
		}
		return line + "\n", nil
	}
}

// withWriteHook adds keel to Claude Code's PreToolUse hooks, after those that are there.
func (o PlanOptions) withWriteHook(text string) (string, error) {
	command := findKeel(o.Command) + `; "$keel" hook write`
	if o.OnPath {
		command = "keel hook write" // The file is shared, and the path is this machine's.
	}
	return withHook(text, "PreToolUse", `"matcher": "Write|Edit|MultiEdit|NotebookEdit", `, "hook write", command)
}

// withHook adds a command that runs keel with some arguments to an event's hooks, unless one of them does so already.
func withHook(text, event, matcher, arguments, command string) (string, error) {
	doc, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	entry := `{` + matcher + `"hooks": [{"type": "command", "command": ` + quote(command) + `}]}`
	path := []string{"hooks", event}
	list, missing := doc.(jsonDocument).descend(path)
	if len(missing) > 0 {
		edit, err := doc.set(field{path, "[" + entry + "]"})
		return text[:edit.start] + edit.text + text[edit.end:], err
	}
	hooks, ok := list.Value.(*hujson.Array)
	if !ok {
		return "", unreadable(lineOf(text, list.StartOffset), "hooks."+event+" must be a list")
	}
	for value := range list.All() {
		if own := stringOf(value); strings.HasSuffix(own, "keel "+arguments) || own == command {
			return text, nil
		} else if strings.Contains(own, `; "$keel" `+arguments) {
			return text[:value.StartOffset] + quote(command) + text[value.EndOffset:], nil
		}
	}
	at := list.StartOffset + 1
	if n := len(hooks.Elements); n > 0 {
		at, entry = hooks.Elements[n-1].EndOffset, ","+string(hooks.Elements[n-1].BeforeExtra)+entry
	}
	return text[:at] + entry + text[at:], nil
}

// withAiderRules has Aider read the rules, and run git's hooks, which it skips unless told.
func withAiderRules(text string) (string, error) {
	var settings struct {
		Read   yaml.Node `yaml:"read"`
		Verify *bool     `yaml:"git-commit-verify"`
	}
	reads := func() (bool, error) {
		if err := yaml.Unmarshal([]byte(text), &settings); err != nil {
			return false, fmt.Errorf("%w: %s", err, fixAndRetry)
		}
		return slices.ContainsFunc(append(settings.Read.Content, &settings.Read), func(n *yaml.Node) bool { return filepath.Clean(n.Value) == rulesFile }), nil
	}
	already, err := reads()
	switch read := settings.Read; {
	case err != nil:
		return "", err
	case already:
	case read.IsZero():
		text = inserted(text, len(text), "read: ["+rulesFile+"]\n")
	case read.Kind == yaml.ScalarNode:
		text = regexp.MustCompile(`(?m)^read:[ \t]*([^#\r\n]*[^#\s])?`).ReplaceAllString(text, "read: ["+rulesFile+", $1]")
	case read.Style == yaml.FlowStyle:
		text = regexp.MustCompile(`(?m)^read:\s*\[`).ReplaceAllString(text, "${0}"+rulesFile+", ")
	default:
		lines := strings.SplitAfter(text, "\n")
		text = inserted(text, len(strings.Join(lines[:read.Line-1], "")), strings.Repeat(" ", read.Column-1)+"- "+rulesFile+"\n")
	}
	if settings.Verify == nil {
		text = inserted(text, len(text), "git-commit-verify: true\n")
	}
	if added, _ := reads(); !added {
		return "", errors.New("keel cannot add to it: list " + rulesFile + " under read yourself")
	}
	return text, nil
}
