package bench

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/check"
)

// The benchmarks add a file to the repository and edit one, and put both back.
var (
	codeRepo = flag.String("repo", kt.Root(), "the repository that the code benchmarks run on")
	codeFile = flag.String("file", "policy/text.go", "the file in it that they ask about")
)

func codeWorld(b *testing.B) *kt.World {
	w := kt.New(b, "")
	w.Repo = *codeRepo
	return w
}

// asker calls a tool with no SDK, whose own work would take longer than the answer.
type asker func(params string) (answer []byte)

func overPipe(p *kt.Pipe) asker {
	return func(params string) []byte { return p.Call("tools/call", params).Result }
}

func overHTTP(b *testing.B, url, token string) asker {
	client, session := http.Client{Transport: kt.Bearer(token)}, ""
	post := func(method, params string) []byte {
		request, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": %s}`, method, params)))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {session}}
		response, err := client.Do(request)
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		session = cmp.Or(session, response.Header.Get("Mcp-Session-Id"))
		answer, _ := io.ReadAll(response.Body) // The caller looks for what it should hold.
		return answer
	}
	post("initialize", kt.Initialize)
	return func(params string) []byte { return post("tools/call", params) }
}

// about returns a call of a tool, whose answer must name the benchmarks' file.
func (ask asker) about(b *testing.B, tool, arguments string) func() {
	return func() {
		if answer := ask(fmt.Sprintf(`{"name": %q, "arguments": %s}`, tool, arguments)); !bytes.Contains(answer, []byte(*codeFile)) || bytes.Contains(answer, []byte(`"isError":true`)) {
			b.Fatalf("%s answered %.500s", tool, answer)
		}
	}
}

func (ask asker) dependencies(b *testing.B) func() {
	return ask.about(b, "get_dependencies", fmt.Sprintf(`{"file": %q}`, *codeFile))
}

// afterAdd times a question just after a copy of the benchmarks' file has appeared.
func (l laps) afterAdd(b *testing.B, name, root string, ask func()) {
	path := filepath.Join(root, *codeFile)
	added := filepath.Join(filepath.Dir(path), "keel_benchmark"+filepath.Ext(path))
	content, err := os.ReadFile(path)
	if err := cmp.Or(err, os.WriteFile(added, content, 0o644)); err != nil {
		b.Fatal(err)
	}
	defer os.Remove(added)
	l.time(name, ask)
}

// appendTo edits the benchmarks' file, until the benchmark ends.
func appendTo(b *testing.B) (edit func(lines int)) {
	path := filepath.Join(*codeRepo, *codeFile)
	original, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	edit = func(lines int) {
		if err := os.WriteFile(path, slices.Concat(original, slices.Repeat([]byte("\n"), lines)), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	b.Cleanup(func() { edit(0) })
	return edit
}

func BenchmarkCodeCommands(b *testing.B) {
	if _, err := exec.LookPath("rg"); err != nil {
		b.Skip("ripgrep is the yardstick:", err)
	}
	w, l := codeWorld(b), laps{}
	run := func(name string, cmd *exec.Cmd) {
		cmd.Dir, cmd.Env = w.Repo, w.Env
		l.time(name, func() {
			if _, err := cmd.Output(); err != nil {
				b.Fatal(cmd, err)
			}
		})
	}
	edit := appendTo(b)
	edit(1)
	for b.Loop() {
		home := b.TempDir()
		run("rg", exec.Command("rg", "-c", "import", "."))
		run("cold", w.Command("deps", *codeFile, "--json", "--home", home))
		run("git-status", exec.Command("git", "status"))
		run("warm", w.Command("deps", *codeFile, "--json", "--home", home))
		run("warm-tests", w.Command("tests", "--json", "--home", home))
	}
	l.reportMedians(b)
}

func BenchmarkCodeServer(b *testing.B) {
	for _, transport := range []string{"stdio", "http"} {
		b.Run(transport, func(b *testing.B) {
			w, l, edit, edits := codeWorld(b), laps{}, appendTo(b), 0
			var ask asker
			if transport == "http" {
				url, token := w.ServeHTTP()
				ask = overHTTP(b, url, token)
			} else {
				p := kt.StartPipe(b, w.Command("serve"))
				defer func() {
					b.ReportMetric(residentMB(b, p.Server.Process.Pid), "MB")
					_ = p.Close()
				}()
				ask = overPipe(p)
			}
			dependencies, tests := ask.dependencies(b), ask.about(b, "select_tests", "{}")
			dependencies()
			for b.Loop() {
				l.time("query", dependencies)
				l.afterAdd(b, "after-add", w.Repo, dependencies)
				dependencies()
				edits++
				edit(edits)
				l.time("tests-after-edit", tests)
				l.time("tests-again", tests)
			}
			l.reportMedians(b)
		})
	}
}

// BenchmarkCodePeer takes turns with the stdio server whose command line is in KEEL_TEST_PEER.
// It works in a clone, since that server keeps its cache in the checkout, under .keel.
func BenchmarkCodePeer(b *testing.B) {
	peer := strings.Fields(os.Getenv("KEEL_TEST_PEER"))
	if len(peer) == 0 {
		b.Skip("KEEL_TEST_PEER names no server")
	}
	w, l := codeWorld(b), laps{}
	w.Sh("git clone -q . " + filepath.Join(w.Dir, "clone"))
	w.Repo = filepath.Join(w.Dir, "clone")
	servers := map[string][]string{"keel": {kt.Binary(b), "serve"}, "peer": peer}
	for b.Loop() {
		w.Sh("rm -rf .keel " + w.Home)
		for name, args := range servers {
			var p *kt.Pipe
			first := func() {
				cmd := exec.Command(args[0], args[1:]...)
				cmd.Dir, cmd.Env = w.Repo, w.Env
				p = kt.StartPipe(b, cmd)
				overPipe(p).dependencies(b)()
			}
			l.time(name+"-cold", first)
			_ = p.Close()
			l.time(name+"-warm", first)
			for range 5 {
				l.time(name+"-query", overPipe(p).dependencies(b))
			}
			l.afterAdd(b, name+"-after-add", w.Repo, overPipe(p).dependencies(b))
			b.ReportMetric(residentMB(b, p.Server.Process.Pid), name+"-MB")
			_ = p.Close()
		}
	}
	l.reportMedians(b)
}

// BenchmarkCodePreflight times all of a preflight but the runner's own process.
func BenchmarkCodePreflight(b *testing.B) {
	w, l, edits := codeWorld(b), laps{}, 1
	// The repository's runner needs the user's own toolchains and caches.
	w.Env = append(os.Environ(), "KEEL_HOME="+w.Home)
	edit := appendTo(b)
	preflight := func(name string) {
		var p check.Preflight
		l.time(name, func() { p = kt.JSON[check.Preflight](w, 0, "preflight") })
		for _, run := range p.Runs {
			if !run.Cached {
				l[name][len(l[name])-1] -= run.Seconds * 1000
			}
		}
	}
	edit(edits)
	preflight("first")
	for b.Loop() {
		edits++
		edit(edits)
		preflight("added")
		preflight("cached")
	}
	l.reportMedians(b)
}
