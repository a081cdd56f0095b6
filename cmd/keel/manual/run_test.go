package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	kt "keel/cmd/keel/keeltest"
)

// neverRun gives, by how they start, the commands that a test must not run, and why.
var neverRun = map[string]string{
	"go test ":                  "it is this test, or a benchmark",
	"go install ./cmd/keel":     "the binary under test is that build",
	"go generate ./tools":       "it writes to the checkout; TestGenerated makes the same files",
	".ci/run":                   "it is this test",
	".release/":                 "a release's build takes minutes; a test in examples/ assembles one",
	"docker ":                   "it needs Docker",
	"claude plugin ":            "it needs the real Claude Code, with which a test in examples/ installs the plugin",
	"export KEEL_DATABASE_URL=": "it names the reader's own PostgreSQL",
	"keel restore ~/keel.zip\n": "it needs that PostgreSQL; the same command with --replace is run",
	"keel worker ":              "it needs PostgreSQL, on which the fleet's tests run it",
	`keel call put_project '{"fleet": true}'`: "the same",
}

// benchmarks is the page whose commands take minutes, and need an idle machine.
const benchmarks = "docs/performance.md"

// loaders gives the command that must accept an example file. Any other file has to be named by a command of its page.
var loaders = map[string]string{
	"config.yaml":                "keel status --config config.yaml --home ~/other && rm config.yaml",
	"keel.policy.json":           "keel report --arch",
	"keel.workspace.json":        "keel workspace",
	"PLAN.md":                    "keel plan check && git add PLAN.md && git commit -m Plan",
	"hook.json":                  "keel call put_extension - <hook.json",
	"integration.json":           "keel call put_extension - <integration.json",
	".claude/settings.json":      `echo {} | sh -ec "$(jq -er '.hooks.Stop[0].hooks[0].command' .claude/settings.json)"`,
	".github/workflows/keel.yml": "actionlint",
}

// started gives what each command that runs "until Ctrl-C" prints once it is at work.
var started = map[string]string{
	"keel map": "http://127.0.0.1:", "keel serve": "keel listens on", "keel watch": "watching", "keel status": "Ctrl-C ends the watch",
}

// The manual's stand-ins for what keel makes up.
const (
	someSession = "k3f7a2xq"
	someToken   = "e3b0c44298"
)

func TestTheCommandsRunAsShown(t *testing.T) {
	t.Parallel()
	unused := map[string]bool{}
	for start := range neverRun {
		unused[start] = true
	}
	for _, p := range pages(t) {
		if p.path == benchmarks {
			continue
		}
		for _, c := range p.commands() {
			delete(unused, excuse(c))
		}
		if len(p.blocks) > 0 {
			t.Run(strings.TrimSuffix(filepath.Base(p.path), ".md"), func(t *testing.T) {
				t.Parallel()
				newReader(t, p).follow()
			})
		}
	}
	for start := range unused {
		t.Errorf("no page shows %q any more: take it out of neverRun", start)
	}
}

// excuse returns the command's key in neverRun, if it has one.
func excuse(c command) string {
	for start := range neverRun {
		if strings.HasPrefix(c.line+"\n", start) {
			return start
		}
	}
	return ""
}

// reader is a person who follows one page at a terminal.
type reader struct {
	*kt.World
	page page
	// swaps are pairs: what the page says, and what stands in for it on this machine.
	swaps []string
	// shown is what the last command printed.
	shown string
}

// swap fails at once if the page has changed, since a command might then reach the real thing.
func (r *reader) swap(said, standIn string) {
	if !strings.Contains(r.page.text, said) {
		r.T.Fatalf("%s no longer says %q", r.page.path, said)
	}
	r.swaps = append(r.swaps, said, standIn)
}

func (r *reader) follow() {
	for _, b := range r.page.blocks {
		switch {
		case b.file != "":
			r.save(b)
		case b.language != "sh" && b.language != "text":
			r.T.Errorf("a block must be sh or text, or name its file after the language:\n%s", b.text)
		}
		for _, c := range b.commands() {
			if excuse(c) == "" {
				r.run(c)
			}
		}
	}
}

func (r *reader) save(b block) {
	path, _ := filepath.Rel(r.Dir, filepath.Join(r.Repo, b.file))
	r.Write(path, strings.NewReplacer(r.swaps...).Replace(b.text))
	top, _, _ := strings.Cut(b.file, "/")
	if loader := loaders[b.file]; loader != "" {
		r.enter(command{line: loader})
	} else if !slices.ContainsFunc(r.page.commands(), func(c command) bool { return strings.Contains(c.line, top) }) {
		r.T.Errorf("nothing loads %s", b.file)
	}
}

// run runs a command of the page. What is not keel's or the shell's own has to be in neverRun.
func (r *reader) run(c command) {
	c.line = strings.NewReplacer(r.swaps...).Replace(c.line)
	if !regexp.MustCompile(`^(\w+=\S+ )*keel |^(cd|export|git add|source <\(keel) `).MatchString(c.line) {
		r.T.Fatalf("`%s` is no command of keel's: list it in neverRun, with the reason", c.line)
	}
	if strings.Contains(c.line, someSession) {
		newest := kt.JSON[struct{ Sessions []struct{ Session string } }](r.World, 0, "status").Sessions[0]
		c.line = strings.ReplaceAll(c.line, someSession, newest.Session)
	}
	if token := regexp.MustCompile(`--confirm (\w+)`).FindStringSubmatch(r.shown); token != nil {
		c.line = strings.ReplaceAll(c.line, someToken, token[1])
	}
	r.enter(c)
}

// enter types a line into bash, and keeps the folder and the variables that it leaves.
func (r *reader) enter(c command) {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), 6*time.Minute)
	defer cancel()
	state := filepath.Join(r.Dir, "shell-state")
	cmd := exec.CommandContext(ctx, "bash", "--norc", "-c", "trap : INT\n"+c.line+"\nstatus=$?; env -0 >\"$0\"; exit $status", state)
	cmd.Dir, cmd.Env = r.Repo, r.Env
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 200})
	if err != nil {
		r.T.Fatal(err)
	}
	defer terminal.Close()
	r.shown = attend(terminal, c)
	_ = cmd.Wait() // The exit code is the result.
	r.T.Logf("$ %s\n%.2500s", c.line, r.shown)
	variables, err := os.ReadFile(state)
	if code := cmd.ProcessState.ExitCode(); code != c.exit() || err != nil {
		r.T.Fatalf("`%s` exited with %d, want %d (%v)", c.line, code, c.exit(), err)
	}
	r.Env = strings.Split(strings.TrimSuffix(string(variables), "\x00"), "\x00")
	r.Repo = r.Getenv("PWD")
}

// attend reads a terminal to its end. It agrees to all, gives a secret its value, and leaves a decision for later.
func attend(terminal *os.File, c command) string {
	awaited := ""
	if strings.Contains(c.comment, "until Ctrl-C") {
		awaited = started[strings.Join(strings.Fields(c.line)[:2], " ")]
	}
	var screen strings.Builder
	for buffer, seen := make([]byte, 4096), 0; ; {
		n, err := terminal.Read(buffer)
		screen.Write(buffer[:n])
		var keys string
		switch fresh := screen.String()[seen:]; {
		case err != nil:
			return screen.String()
		case awaited != "" && strings.Contains(fresh, awaited):
			keys, awaited = "\x03", ""
		case strings.HasSuffix(fresh, "[y/N] "):
			keys = "y\r"
		case strings.HasSuffix(fresh, "): ") && strings.Contains(fresh, "Answer yes / no"):
			keys = "yes\r"
		case strings.HasSuffix(fresh, "for later): "):
			keys = "\r"
		case strings.HasSuffix(fresh, "): ") && strings.HasPrefix(c.line, "keel secret set"):
			keys = "a-value-for-the-test\r"
		default:
			continue
		}
		_, _ = terminal.WriteString(keys) // If the command is gone, its exit says why.
		seen = screen.Len()
	}
}
