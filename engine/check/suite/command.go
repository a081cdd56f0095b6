// Package suite knows the test suites of a repository as commands: which there
// are, which runner a command starts, and how to make one run fewer files.
//
// It starts no process.
package suite

import (
	"io/fs"
	"path"
	"regexp"
	"strings"

	"keel/config/pattern"
	"keel/policy"
)

// Runner is a kind of test command.
type Runner string

// The commands that keel knows. Script is the test script of a package.json.
const (
	Go     Runner = "go"
	Pytest Runner = "pytest"
	Cargo  Runner = "cargo"
	Maven  Runner = "maven"
	Gradle Runner = "gradle"
	Jest   Runner = "jest"
	Vitest Runner = "vitest"
	Mocha  Runner = "mocha"
	Node   Runner = "node"
	Script Runner = "script"
	Make   Runner = "make"
)

const (
	assignments = `^(?:(?:env|cross-env|time|exec|sh|\w+=(?:'[^']*'|"[^"]*"|\S*)) +)*`
	launcher    = `(?:(?:npx|pnpm exec|pnpm|yarn|c8|nyc|(?:uv|poetry|pdm|hatch) run) +(?:-\S+ +)*)?(?:\S*/)?`
)

func starts(program string) func() *regexp.Regexp {
	return pattern.Lazy(assignments + launcher + `(` + program + `)(?: |$)`)
}

// invocations tell a runner by how its command starts.
var invocations = []struct {
	runner Runner
	start  func() *regexp.Regexp
}{
	{Go, starts(`go +test`)},
	{Pytest, starts(`pytest|py\.test|python[\d.]* +-m +pytest`)},
	{Cargo, starts(`cargo +(?:\+\S+ +)?test`)},
	{Maven, starts(`mvnw?(?: +\S+)*? +test`)},
	{Gradle, starts(`gradlew?(?: +\S+)*? +(?:\S*:)?test`)},
	{Jest, starts(`jest|node +(?:-\S+ +)*\S*/jest(?:\.js)?`)},
	{Vitest, starts(`vitest`)},
	{Mocha, starts(`_?mocha`)},
	{Node, starts(`(?:node|tsx)(?: +\S+)*? +--test`)},
	{Script, starts(`(?:npm|pnpm|yarn)(?: +run)? +test`)},
	{Make, starts(`make +(?:test|check)`)},
}

// Command is a shell command, as far as keel can read it.
type Command struct {
	// Dir is the folder that a leading "cd DIR &&" names, or ".".
	Dir string
	// Text is what follows that.
	Text string
	// Runner is set when Text is one call of a known runner, with no pipe or redirection.
	Runner Runner
	// args is where the runner's own arguments start in Text.
	args int
}

var (
	leadingCd = pattern.Lazy(`^cd +(?:'([^']*)'|([\w./@+-]+)) *&& *`)
	quoted    = pattern.Lazy(`'[^']*'|"[^"$` + "`" + `]*"|\d?>&\d`)
	operators = pattern.Lazy("[;&|\n()<>#`]+")
	plainWord = pattern.Lazy(`^[\w./@+=:,-]+$`)
)

// Parse reads a check's command.
func Parse(command string) Command {
	c := Command{Dir: ".", Text: strings.TrimSpace(command)}
	if m := leadingCd().FindStringSubmatch(c.Text); m != nil {
		c.Dir, c.Text = path.Clean(m[1]+m[2]), c.Text[len(m[0]):]
	}
	if len(steps(c.Text)) == 1 {
		c.Runner, c.args = runnerOf(c.Text)
	}
	return c
}

// steps splits a command at the shell's operators.
func steps(text string) []string {
	masked := quoted().ReplaceAllStringFunc(text, func(s string) string { return strings.Repeat("_", len(s)) })
	var parts []string
	from := 0
	for _, at := range operators().FindAllStringIndex(masked, -1) {
		parts, from = append(parts, strings.TrimSpace(text[from:at[0]])), at[1]
	}
	return append(parts, strings.TrimSpace(text[from:]))
}

// Steps gives the words of each simple command, without their quotes.
func Steps(text string) [][]string {
	var all [][]string
	for _, step := range steps(text) {
		words := word().FindAllString(step, -1)
		for i, w := range words {
			words[i] = strings.Trim(w, `'"`)
		}
		all = append(all, words)
	}
	return all
}

func runnerOf(step string) (Runner, int) {
	for _, p := range invocations {
		if m := p.start().FindStringSubmatchIndex(step); m != nil {
			return p.runner, m[3]
		}
	}
	return "", 0
}

func (c Command) String() string {
	if c.Dir == "." {
		return c.Text
	}
	return "cd " + quote(c.Dir) + " && " + c.Text
}

// Runners lists the known runners that any step of the command starts.
func (c Command) Runners() []Runner {
	var found []Runner
	for _, step := range steps(c.Text) {
		if runner, _ := runnerOf(step); runner != "" {
			found = append(found, runner)
		}
	}
	return found
}

// ReportsTests says whether keel can always count this runner's tests.
func (r Runner) ReportsTests() bool { return r != "" && r != Script && r != Make }

// Instrumented is the command as keel runs it: go test gives events, and never an
// answer from its cache, which does not see what a test's child processes read.
func (c Command) Instrumented() string {
	if c.Runner == Go {
		c.Text = c.Text[:c.args] + " -json -count=1" + c.Text[c.args:]
	}
	return c.String()
}

func quote(word string) string {
	if plainWord().MatchString(word) {
		return word
	}
	return policy.ShellWord(word)
}

// StopsAtFailure says whether a failing test may keep a later step of the command from running.
func (c Command) StopsAtFailure(tree fs.FS) bool {
	if c.Runner != Script {
		return !c.Runner.ReportsTests()
	}
	scripts := ReadManifest(tree, c.Dir).Scripts
	all := steps(scripts["test"])
	last, _ := runnerOf(all[len(all)-1])
	return scripts["posttest"] != "" || !last.ReportsTests() || len(Parse(scripts["test"]).Runners()) > 1
}
