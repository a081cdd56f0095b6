package bench

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/app"
	"keel/engine/app/browser"
	"keel/tools"
)

// appBench has keel and a browser of its own running, and npm's cache filled, as after a first app.
type appBench struct {
	*kt.World
	keel    *kt.Client
	browser *browser.Browser
	apps    int
}

func newAppBench(b *testing.B) *appBench {
	a := &appBench{World: kt.New(b, "touch file").Web()}
	a.Env = append(a.Env, "NPM_CONFIG_PREFER_OFFLINE=false", "NO_COLOR=1")
	a.keel = a.Connect()
	program, err := browser.Find("", a.Env)
	if err == nil {
		a.browser, err = browser.Start(program, b.TempDir(), a.Env, nil)
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(a.browser.Close)
	return a
}

func (a *appBench) newApp() string {
	a.apps++
	dir := filepath.Join(a.Dir, fmt.Sprint("app", a.apps))
	if err := app.Create(a.T.Context(), dir, a.Env); err != nil {
		a.T.Fatal(err)
	}
	a.edit(dir, kt.TodoApp)
	return dir
}

func (a *appBench) edit(dir, source string) {
	if err := os.WriteFile(filepath.Join(dir, "src", "App.jsx"), []byte(source), 0o600); err != nil {
		a.T.Fatal(err)
	}
}

func (a *appBench) preview(dir, text string) {
	if got := kt.Call[app.Result](a.keel, "preview", tools.PreviewIn{InProject: tools.InProject{Project: dir}}); !got.Clean || !strings.Contains(got.Text, text) {
		a.T.Fatalf("%s%s", got, got.Text)
	}
}

func (a *appBench) run(dir string, words ...string) {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, a.Env
	if out, err := cmd.CombinedOutput(); err != nil {
		a.T.Fatalf("%v\n%s", err, out)
	}
}

// byHand installs, starts the dev server and loads the page, as a user would. The page stays open until stop.
func (a *appBench) byHand(dir string, hosts ...string) (stop func()) {
	a.run(dir, "npm", "install")
	dev := exec.Command("npm", "run", "dev", "--", "--host", "127.0.0.1")
	dev.Dir, dev.Env, dev.SysProcAttr = dir, a.Env, &syscall.SysProcAttr{Setpgid: true}
	out, err := dev.StdoutPipe()
	if err == nil {
		err = dev.Start()
	}
	if err != nil {
		a.T.Fatal(err)
	}
	origin := ""
	for lines := bufio.NewScanner(out); origin == "" && lines.Scan(); {
		_, origin, _ = strings.Cut(strings.TrimSuffix(lines.Text(), "/"), "Local:   ")
	}
	go io.Copy(io.Discard, out) //nolint:errcheck // It ends with the server.
	visit, err := a.browser.Open(a.T.Context(), origin, hosts)
	if err != nil {
		a.T.Fatal(err)
	}
	if seen, err := visit.Follow(nil); err != nil || !strings.Contains(seen.Text, "Things to do") {
		a.T.Fatalf("%v %+v", err, seen.Problems)
	}
	return func() {
		visit.Close()
		_ = syscall.Kill(-dev.Process.Pid, syscall.SIGKILL)
		_ = dev.Wait()
	}
}

// BenchmarkAppEdit runs from an edit to preview's answer. Vite's own times are those of `vite build`,
// which is what finds a build's errors, and of its dev server's hot update until the page has run the edit.
func BenchmarkAppEdit(b *testing.B) {
	updated := make(chan struct{}, 8)
	signal := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { updated <- struct{}{} }))
	defer signal.Close()
	a := newAppBench(b)
	ours, theirs := a.newApp(), a.newApp()
	a.preview(ours, "Things to do")
	defer a.byHand(theirs, signal.Listener.Addr().String())()
	var keel, build, hot samples
	for b.Loop() {
		title := fmt.Sprint("Edit ", len(keel))
		source := strings.Replace(kt.TodoApp, "Things to do", title, 1)
		keel.time(func() { a.edit(ours, source); a.preview(ours, title) })
		build.time(func() { a.run(theirs, "node_modules/.bin/vite", "build") })
		hot.time(func() { a.edit(theirs, source+"fetch('"+signal.URL+"', {mode: 'no-cors'})\n"); <-updated })
	}
	keel.report(b)
	b.ReportMetric(build.at(0.5), "vite-build-ms")
	b.ReportMetric(keel.at(0.5)-build.at(0.5), "over-build-ms")
	b.ReportMetric(hot.at(0.5), "vite-hot-ms")
	b.ReportMetric(keel.at(0.5)-hot.at(0.5), "over-hot-ms")
}

// BenchmarkAppSecond runs from a new app's files to its first screenshot, by keel and by `npm install` and `npm run dev`.
func BenchmarkAppSecond(b *testing.B) {
	a := newAppBench(b)
	a.preview(a.newApp(), "Things to do")
	a.byHand(a.newApp())()
	var keel, plain samples
	for b.Loop() {
		ours, theirs, stop := a.newApp(), a.newApp(), func() {}
		keel.time(func() { a.preview(ours, "Things to do") })
		plain.time(func() { stop = a.byHand(theirs) })
		stop()
	}
	keel.report(b)
	b.ReportMetric(plain.at(0.5), "plain-p50-ms")
	b.ReportMetric(slices.Min(plain), "plain-best-ms")
	b.ReportMetric(plain.at(0.5)/keel.at(0.5), "x-faster")
}
