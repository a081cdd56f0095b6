package keeltest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// agentPrelude gives a scripted turn its prompt in the file $PROMPT, the world's folder in $W, and these commands:
//
//	finish [SUMMARY]    declares done
//	outcome STATUS TEXT declares any outcome
//	declare JSON        declares an outcome with all its fields
//	says TEXT           succeeds if a line of the prompt starts so
//	first NAME          succeeds only the first time
//	hold NAME           stops at a gate until the test opens it
const agentPrelude = `W='%s'; S='%s'
n=1; while ! mkdir "$S/$n" 2>/dev/null; do [ -d "$S/$n" ] || { echo "the agent cannot write in $S" >&2; exit 1; }; n=$((n + 1)); done
PROMPT="$S/$n/prompt"; cat >"$PROMPT"
outcome() { printf '%%s\nstatus: %%s\nsummary: %%s\nquestion: %%s\n%%s\n' '~~~keel-outcome' "$1" "$2" "$2" '~~~' | tr '~' '\140'; }
finish() { outcome done "${1:-Done}"; }
declare() { printf '~~~keel-outcome\n%%s\n~~~\n' "$1"; }
says() { grep -q "^$1" "$PROMPT"; }
first() { mkdir "$S/first-$1" 2>/dev/null; }
hold() { echo $$ >"$W/$1.reached"; read -r _ <"$W/$1.open"; }
case $n in
`

// Agent returns the command of a custom agent that runs one shell script in each turn. The last repeats.
func (w *World) Agent(turns ...string) string {
	w.T.Helper()
	state, err := os.MkdirTemp(w.Dir, "agent-")
	if err != nil {
		w.T.Fatal(err)
	}
	var script strings.Builder
	fmt.Fprintf(&script, agentPrelude, w.Dir, state)
	for i, turn := range turns {
		label := fmt.Sprint(i + 1)
		if i == len(turns)-1 {
			label = "*"
		}
		fmt.Fprintf(&script, "%s)\n%s\n;;\n", label, turn)
	}
	return "exec sh '" + w.Write(filepath.Base(state)+".sh", script.String()+"esac\n") + "'"
}

// Gate is where a scripted agent waits for the test.
type Gate struct {
	w    *World
	path string
}

// Gate makes the gate at which `hold NAME` stops.
func (w *World) Gate(name string) Gate {
	w.T.Helper()
	g := Gate{w, filepath.Join(w.Dir, name)}
	for _, suffix := range []string{".reached", ".open"} {
		if err := syscall.Mkfifo(g.path+suffix, 0o600); err != nil {
			w.T.Fatal(err)
		}
	}
	return g
}

// Reached returns the agent's process id once it stands at the gate.
func (g Gate) Reached() (pid int) {
	g.w.T.Helper()
	text, err := os.ReadFile(g.path + ".reached")
	if _, scanErr := fmt.Sscan(string(text), &pid); err != nil || scanErr != nil {
		g.w.T.Fatal(err, scanErr)
	}
	return pid
}

// Open lets the agent go on.
func (g Gate) Open() {
	g.w.T.Helper()
	if err := os.WriteFile(g.path+".open", []byte("\n"), 0o600); err != nil {
		g.w.T.Fatal(err)
	}
}

// Agents lists the folders in /proc of the processes that work in the world's worktrees.
func (w *World) Agents() []string {
	all, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(all, func(process string) bool {
		dir, _ := os.Readlink(process + "/cwd")
		return !strings.HasPrefix(dir, filepath.Join(w.Home, "worktrees"))
	})
}
