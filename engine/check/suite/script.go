package suite

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/engine/code/source"
)

// narrowScript writes out the package's test script, with fewer files for its one runner.
func (c Command) narrowScript(tree Tree, tests, others []string) string {
	scripts := ReadManifest(tree, c.Dir).Scripts
	script := scripts["test"]
	_, root := PackageManager(tree, c.Dir)
	// Such scripts need what only their package manager provides.
	if scripts["pretest"]+scripts["posttest"] != "" || strings.Contains(script, "npm_") || Has(tree, root, ".yarnrc.yml") {
		return c.Text
	}
	all := steps(script)
	runners := slices.DeleteFunc(slices.Clone(all), func(step string) bool { r, _ := runnerOf(step); return r == "" })
	if len(runners) != 1 || slices.ContainsFunc(all, func(step string) bool { return strings.HasPrefix(step, "cd ") }) {
		return c.Text
	}
	step, ok := narrowStep(runners[0], tests, others)
	if !ok {
		return c.Text
	}
	bins, up := "", ""
	for dir := c.Dir; ; dir, up = path.Dir(dir), up+"../" {
		if bins += "$PWD/" + up + "node_modules/.bin:"; dir == "." {
			break
		}
	}
	at := strings.LastIndex(script, runners[0])
	return `export PATH="` + bins + `$PATH" && ` + script[:at] + step + script[at+len(runners[0]):]
}

var (
	word         = pattern.Lazy(`(?:'[^']*'|"[^"]*"|\S)+`)
	switches     = pattern.Lazy(`^--(run|ci|globals|coverage|verbose|runInBand|passWithNoTests|test|no-.*|experimental-(strip|transform)-types)$|=`)
	plainPattern = pattern.Lazy(`^[\w./*@-]+$`)
	nodeDefaults = pattern.Lazy(`((^|/)test/.*|(^|/)test(-[^/]*)?|[._-]test)\.[cm]?js$`)
)

func narrowStep(step string, tests, others []string) (string, bool) {
	runner, at := runnerOf(step)
	if runner == Mocha {
		return step + prefixed(" --ignore ", others), !slices.ContainsFunc(others, func(name string) bool { return !plainPattern().MatchString(name) })
	}
	program, flags, previous := step[:at], "", "="
	var patterns []string
	for i, w := range word().FindAllString(step[at:], -1) {
		switch {
		case i == 0 && w == "run" && runner == Vitest:
			program += " run"
			continue
		case strings.HasPrefix(w, "-") || strings.HasPrefix(previous, "-") && !switches().MatchString(previous):
			// What may be a flag's value stays. If it names files after all, more tests run.
			flags += " " + w
		default:
			patterns = append(patterns, strings.TrimPrefix(strings.Trim(w, `'"`), "./"))
		}
		previous = w
	}
	for _, pattern := range patterns {
		// A pattern that fits no known test may name built files, or mean what keel does not know.
		if !plainPattern().MatchString(pattern) || !slices.ContainsFunc(slices.Concat(tests, others), fits(runner, pattern)) {
			return "", false
		}
	}
	var files []string
	for _, name := range tests {
		if len(patterns) == 0 && runner == Node && !nodeDefaults().MatchString(name) {
			return "", false
		}
		if len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return fits(runner, pattern)(name) }) {
			continue
		}
		if runner == Jest {
			name = regexp.QuoteMeta(name)
		} else if runner == Node && strings.ContainsAny(name, "[]{}()*?") || strings.HasPrefix(name, "-") {
			return "", false
		}
		files = append(files, name)
	}
	switch runner {
	case Jest, Vitest:
		return program + prefixed(" ", files) + flags, len(files) > 0
	case Node:
		return program + flags + prefixed(" ", files), len(files) > 0
	}
	return "", false
}

// fits says whether a runner's argument takes in a file.
func fits(runner Runner, pattern string) func(name string) bool {
	return func(name string) bool {
		return Under(name, path.Clean(pattern)) || source.Match(pattern, name) || runner != Node && strings.Contains(strings.ToLower(name), strings.ToLower(pattern))
	}
}
