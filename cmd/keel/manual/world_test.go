package manual

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/app/vercel/verceltest"
	"keel/engine/workspace/github/githubtest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

// world keeps its store in SQLite, whichever the other tests use.
func world(t *testing.T) *kt.World {
	w := kt.New(t, "")
	w.Env = append(w.Env, "KEEL_DATABASE_URL=")
	return w
}

// newReader puts a reader in the checkout of a project named shop, whose agent is a script. No agent CLI of
// this machine can be started, and the scripted model is the proxy, which fails the test on any outside host.
func newReader(t *testing.T, p page) *reader {
	r := &reader{World: world(t), page: p}
	r.need("bash", "make")
	r.Repo = r.repository(filepath.Join(gittest.Dir(t), "shop"), "shop")
	r.Sh("git update-ref refs/remotes/origin/main HEAD")
	r.Write("bin/keel", "#!/bin/sh\nexec '"+kt.Binary(t)+"' \"$@\"")
	for _, cli := range []string{"claude", "codex", "gemini", "copilot", "opencode"} {
		r.Env = append(r.Env, "KEEL_PROVIDERS_"+strings.ToUpper(cli)+"_PATH="+r.Write("bin/"+cli, "#!/bin/sh\necho 99.0.0"))
	}
	model := modeltest.Start(t)
	t.Cleanup(r.StopWorkers)
	r.Env = append(r.Env, "KEEL_DEFAULT_PROVIDER=api", "KEEL_CALL_TIME=10m", "NPM_CONFIG_UPDATE_NOTIFIER=false",
		"GIT_AUTHOR_NAME=reader", "GIT_AUTHOR_EMAIL=reader@example.com", "GIT_COMMITTER_NAME=reader", "GIT_COMMITTER_EMAIL=reader@example.com")
	agent, err := os.ReadFile("testdata/agent.sh")
	if err != nil {
		t.Fatal(err)
	}
	coder, _ := json.Marshal(policy.Agent{Handle: "coder", Provider: policy.Custom, Command: r.Agent(string(agent))})
	r.Run(kt.Binary(t), "call", "put_agent", string(coder))
	if name := filepath.Base(p.path); name == "apps.md" {
		r.prepareApps() // npm needs its own way to the registry.
	} else {
		r.Env = append(r.Env, model.Env(policy.API)...)
		r.prepare(name, model)
	}
	return r
}

// prepare sets up what a page takes its reader to have.
func (r *reader) prepare(page string, model *modeltest.Model) {
	const edit = "echo '// edited' >>src/cart.js"
	switch page {
	case "README.md":
		r.swap("go run ./cmd/keel", "keel")
	case "start.md":
		r.Write(".codex/config.toml", "")
		r.Env = append(r.Env, "TERM=xterm")
	case "providers.md":
		model.Then(modeltest.Shell("echo UTC >zone"), modeltest.Call("finish", tools.FinishIn{Status: policy.OutcomeDone, Summary: "Done"}), modeltest.Say("Done."))
		r.Env = append(r.Env, "GROQ_API_KEY="+modeltest.Key)
		r.swap(`"groq"`, `"groq=`+model.Agent().Endpoint+`"`)
	case "ci.md":
		r.need("actionlint")
		r.Sh(edit + "; mkdir -p .github/actions; cp -R '" + kt.Root() + "/examples/action' .github/actions/keel; echo .github >.git/info/exclude")
	case "scaling.md":
		r.swap(":7420", ":0")
	case "clients.md":
		r.swap(":7420", ":0")
		r.swap("--port 7421", "--port 0")
	case "proof.md":
		r.Sh(`mkdir test-results; echo '<testsuite><testcase classname="cart" name="total"/></testsuite>' >test-results/cart.xml`)
	case "impact.md":
		r.need("jq", "npm")
		r.Sh(`echo '{"name": "shop", "type": "module", "scripts": {"test": "node --test"}}' >package.json
			git add -A; git commit -qm 'Test with Node'; git update-ref refs/remotes/origin/main HEAD; ` + edit)
		r.repository(filepath.Join(r.Repo, "../money-v2"), "money")
	case "plans.md":
		model.Then(modeltest.Say("There is no orders table yet."))
		money := r.repository(filepath.Join(r.Repo, "../money"), "money")
		r.Run(kt.Binary(r.T), "call", "put_project", fmt.Sprintf(`{"path": %q}`, money))
	case "plan-files.md":
		r.Run(kt.Binary(r.T), "call", "put_project", `{"checks": ["make test"]}`)
	case "upgrades.md":
		r.prepareUpgrades()
	case "memory.md":
		hub := githubtest.New(r.T)
		hub.Put(githubtest.Thread{Number: 1, Title: "Use cents", Author: "author"})
		r.Sh("git remote add origin " + githubtest.RemoteURL)
		r.Env = append(r.Env, "KEEL_GITHUB_API_URL="+hub.URL, "GITHUB_TOKEN="+githubtest.Token, "KEEL_OLLAMA_URL="+model.URL)
	case "extensions.md":
		shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"order": {"id": 7}}`) }))
		r.T.Cleanup(shop.Close)
		r.swap("https://shop.example", shop.URL)
		r.swap("https://api.githubcopilot.com", shop.URL)
	case "upkeep.md":
		r.swap("http://localhost:4318", r.collector())
		r.swap("https://chat.example.com", model.URL)
	}
}

// collector starts one, and leaves it to the page to tell keel of it.
func (r *reader) collector() (url string) {
	scratch := *r.World
	scratch.Env = nil
	scratch.Collect("http/protobuf")
	return scratch.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")
}

func (r *reader) prepareApps() {
	r.need("npm")
	r.Web()
	r.Env = append(r.Env, "KEEL_APPS_VERCEL_URL="+verceltest.Start(r.T).URL, "VERCEL_TOKEN="+verceltest.Token)
	r.Write("todo.jsx", kt.TodoApp)
}

// prepareUpgrades gives the reader a Go project, and a folder in place of the module proxy. money v1.2.0 renames a function.
func (r *reader) prepareUpgrades() {
	for release, function := range map[string]string{"money@v1.0.0": "Cents", "money@v1.1.0": "Cents", "money@v1.2.0": "InCents", "dates@v1.0.0": "Day", "dates@v1.1.0": "Day"} {
		name, version, _ := strings.Cut(release, "@")
		at, manifest := "proxy/example.com/"+name+"/@v/", "module example.com/"+name+"\n"
		var archive bytes.Buffer
		zipper := zip.NewWriter(&archive)
		for file, text := range map[string]string{"go.mod": manifest, "a.go": "package " + name + "\n\nfunc " + function + "() int { return 1 }\n"} {
			entry, _ := zipper.Create("example.com/" + release + "/" + file) // It writes to memory.
			fmt.Fprint(entry, text)
		}
		zipper.Close()
		r.Write(at+version+".zip", archive.String())
		r.Write(at+version+".mod", manifest)
		r.Write(at+version+".info", fmt.Sprintf(`{"Version": %q}`, version))
		r.Run("sh", "-c", `echo "$1" >>"$0"`, filepath.Join(r.Dir, at, "list"), version)
	}
	r.Env = append(r.Env, "GOPROXY=file://"+r.Dir+"/proxy", "GOSUMDB=off", "GOMODCACHE="+r.Dir+"/modules", "GOFLAGS=-modcacherw -vet=off")
	r.Repo = r.repository(filepath.Join(r.Repo, "../till"), "till")
	r.Run("go", "mod", "tidy")
	r.Sh("git add -A; git commit -qm 'Lock the modules'")
}

// repository commits the files of one of testdata's archives in a new folder.
func (r *reader) repository(dir, name string) string {
	archive, err := txtar.ParseFile("testdata/" + name + ".txtar")
	var files fs.FS
	if err == nil {
		files, err = txtar.FS(archive)
	}
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err != nil {
		r.T.Fatal(err)
	}
	gittest.Sh(r.T, dir, "git init -q -b main; git add -A; git commit -qm base")
	return dir
}

func (r *reader) need(programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			r.T.Skip("needs ", program)
		}
	}
}
