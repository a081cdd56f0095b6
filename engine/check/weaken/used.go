package weaken

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/engine/check/suite"
)

// used is what the checks' commands lead to at the base.
type used struct {
	tree suite.Tree
	// files are scripts and settings that a command names.
	files map[string]bool
	// scripts are names in package.json, and targets are make's targets and variables.
	scripts, targets map[string]bool
	followed         map[string]bool
}

var (
	makefiles   = []string{"GNUmakefile", "makefile", "Makefile"}
	interpreter = pattern.Lazy(`(^|/)((ba|z|da)?sh|python[\d.]*|node|tsx|ruby|perl|source|\.)$`)
	shellScript = pattern.Lazy(`^#!.*sh\b`)
	// A check may also run the program under repair, as in `node app.js | grep ok`.
	checkLike = pattern.Lazy(`(?i)test|check|verif|valid|lint|spec|assert|smoke|grade|(^|[/._-])ci([/._-]|$)`)
	makeRule  = pattern.Lazy(`^(?:export +|override +)?([^\s:=#][^:=#]*?) *(?:::?=|[?+]?=|::?)`)
	makeName  = pattern.Lazy(`[\w./-]+`)
)

func (u used) follow(dir, command string) {
	if u.followed[dir+"\n"+command] {
		return
	}
	u.followed[dir+"\n"+command] = true
	all := programs(command)
	// A script that only hands over to another has that one for its check.
	alone := len(slices.DeleteFunc(slices.Clone(all), func(words []string) bool {
		return slices.Contains([]string{"cd", "set", "export", "echo", "exit", "dirname"}, words[0])
	})) == 1
	for _, words := range all {
		switch program := strings.TrimLeft(words[0], "@-"); {
		case program == "cd" && len(words) > 1:
			dir = path.Join(dir, words[1])
		case program == "make":
			u.followMake(dir, words[1:])
		case slices.Contains([]string{"npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"}, program):
			u.followScripts(dir, words[1:])
		default:
			u.followProgram(dir, append([]string{program}, words[1:]...), alone)
		}
	}
}

// programs lists a command's steps, each from the name of its program on.
func programs(command string) (all [][]string) {
	var code strings.Builder
	for line := range strings.Lines(command) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			code.WriteString(line)
		}
	}
	for _, words := range suite.Steps(code.String()) {
		for len(words) > 0 && (strings.Contains(words[0], "=") || slices.Contains([]string{"exec", "env", "time", "if", "then", "else", "do", "!"}, words[0])) {
			words = words[1:]
		}
		if words = slices.DeleteFunc(words, func(w string) bool { return w == "$@" || w == "" }); len(words) > 0 {
			all = append(all, words)
		}
	}
	return all
}

func (u used) followProgram(dir string, words []string, alone bool) {
	for i, w := range words[1:] {
		if file, ok := strings.CutPrefix(w, "--config="); ok || words[i] == "--config" || words[i] == "-c" {
			u.files[path.Join(dir, file)] = true
		}
	}
	if suite.Parse(strings.Join(words, " ")).Runner.ReportsTests() {
		return
	}
	sourced := words[0] == "." || words[0] == "source"
	if interpreter().MatchString(words[0]) {
		words = slices.DeleteFunc(words[1:], func(w string) bool { return strings.HasPrefix(w, "-") })
	} else if !strings.Contains(words[0], "/") {
		return
	}
	if len(words) == 0 || !sourced && !checkLike().MatchString(words[0]) && (!alone || len(words) > 1) {
		return
	}
	name := path.Join(dir, words[0])
	if u.files[name] = true; sourced || strings.HasSuffix(name, ".sh") || shellScript().MatchString(read(u.tree, name)) {
		u.follow(dir, read(u.tree, name))
	}
}

func (u used) followScripts(dir string, words []string) {
	for name, script := range suite.ReadManifest(u.tree, dir).Scripts {
		if slices.ContainsFunc(words, func(w string) bool {
			prefix, open := strings.CutSuffix(w, "*")
			return name == w || name == "pre"+w || name == "post"+w || open && strings.HasPrefix(name, prefix)
		}) {
			u.scripts[name] = true
			u.follow(dir, script)
		}
	}
}

// followMake marks the targets, and each name that their rules mention.
func (u used) followMake(dir string, targets []string) {
	var text string
	for _, name := range makefiles {
		text = cmp.Or(text, read(u.tree, path.Join(dir, name)))
	}
	for _, name := range append(targets, "SHELL", ".IGNORE", "MAKEFLAGS") {
		u.targets[name] = true
	}
	for known := 0; known != len(u.targets); {
		known = len(u.targets)
		for line := range strings.Lines(u.makePart(text)) {
			if !strings.HasPrefix(line, "\t") {
				line = makeRule().ReplaceAllString(line, "")
			} else if u.follow(dir, line); !strings.Contains(line, "$") {
				continue
			}
			for _, name := range makeName().FindAllString(line, -1) {
				u.targets[name] = true
			}
		}
	}
}

// makePart keeps the rules and variables that are in use.
func (u used) makePart(text string) string {
	var kept strings.Builder
	keep := false
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		if m := makeRule().FindStringSubmatch(line); m != nil {
			keep = slices.ContainsFunc(strings.Fields(m[1]), func(name string) bool { return u.targets[name] })
		}
		if trimmed := strings.TrimSpace(line); keep && trimmed != "" && trimmed[0] != '#' {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return kept.String()
}
