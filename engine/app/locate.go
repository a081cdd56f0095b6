package app

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keel/config/pattern"
	"keel/engine/app/browser"
	"keel/policy"
)

// buildError is one error of a build, with as much of its place as the tool gave.
type buildError struct {
	Message string `json:"message"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	// bundled says that it is one error of Vite's, and not a command's whole output.
	bundled bool
}

var (
	unresolved  = pattern.Lazy(`(?i)resolve (?:import )?['"]([^'"]+)['"] (?:from|in) "?([^"\s]+)`)
	unexported  = pattern.Lazy(`"([^"]+)" is not exported by "([^"]+)"`)
	placeInText = pattern.Lazy(`([\w./@-]+\.[a-z]{2,6})[:(](\d+)`)
)

// problem gives an error its place in the project, and that line.
func (j job) problem(e buildError) browser.Problem {
	if j.stage == nil { // The packages of a worktree.
		return browser.Problem{Kind: browser.Build, Message: e.Message}
	}
	top := j.tree.Name() + "/"
	p := browser.Problem{Kind: browser.Build, Message: policy.Clip(policy.Visible(strings.TrimSpace(strings.ReplaceAll(e.Message, top, ""))), 3000)}
	source := func(name string) (string, []string) {
		name, _, _ = strings.Cut(strings.TrimPrefix(name, top), "?")
		for _, name := range []string{path.Join(j.dir, name), path.Clean(name)} {
			if data, err := fs.ReadFile(j.tree.FS(), name); err == nil && !strings.Contains(name, "node_modules/") {
				return name, strings.Split(string(data), "\n")
			}
		}
		return "", nil
	}
	var lines []string
	p.File, lines = source(e.File)
	if p.Line = e.Line; p.File == "" {
		for _, match := range placeInText().FindAllStringSubmatch(p.Message, 20) {
			if p.File, lines = source(match[1]); p.File != "" {
				p.Line, _ = strconv.Atoi(match[2])
				break
			}
		}
	}
	// For an import, Vite gives no line, or one of the code that it has already transformed.
	imported := ""
	if match := unresolved().FindStringSubmatch(p.Message); match != nil {
		if imported = `['"]` + regexp.QuoteMeta(match[1]) + `['"]`; p.File == "" {
			p.File, lines = source(match[2])
		}
	} else if match := unexported().FindStringSubmatch(p.Message); match != nil {
		// A default import does not spell its name, so the module's has to do.
		if imported = `(^|[{,])\s*` + regexp.QuoteMeta(match[1]) + `\s*([,}]|as\b|$)`; match[1] == "default" {
			imported = `/` + regexp.QuoteMeta(strings.TrimSuffix(path.Base(match[2]), path.Ext(match[2]))) + `(\.\w+)?['"]`
		}
	}
	if statement, err := regexp.Compile(imported); imported != "" && err == nil && e.bundled {
		p.Line, p.Message = slices.IndexFunc(lines, statement.MatchString)+1, policy.Headline(p.Message, 500)
	}
	if p.Line < 1 || p.Line > len(lines) {
		p.Line = 0
	} else {
		p.Trace = fmt.Sprintf("%s:%d  %s", p.File, p.Line, policy.Headline(lines[p.Line-1], 160))
	}
	return p
}

// located is the failure of a command, at the first place in the project that its output names.
func (j job) located(command, outcome, output string) error {
	return fault{j.problem(buildError{Message: fmt.Sprintf("`%s` %s.\n%s", command, outcome, output)})}
}
