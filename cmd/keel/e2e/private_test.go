package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/tools"
)

func TestNoCallerHasKeelFetchItsPrivateFiles(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	hidden := filepath.Join(writeFiles(t, gittest.Dir(t), map[string]string{"diary": "Mine."}), "diary")
	w.Env = append(w.Env, "KEEL_CONFINEMENT_HIDDEN="+hidden)
	c := w.Connect()
	w.SetSecret("TOKEN", canary)
	key, link := filepath.Join(w.Home, "secrets/key"), filepath.Join(w.Dir, "link")
	must(t, os.Symlink(key, link))
	paths := []string{key, link}
	if runtime.GOOS == "linux" {
		paths = append(paths, "/proc/self/environ")
	}
	for _, path := range paths {
		c.Refused("open_session", `{"goal": "Read", "command": "true", "files": ["`+path+`"]}`, "from agents")
		c.Refused("open_session", tools.OpenIn{Goal: "Read", Command: "true", PlanFile: path}, "from agents")
		c.Refused("put_extension", tools.ExtensionIn{Import: path}, "from agents")
		c.Refused("import_package", tools.ImportIn{Path: path}, "from agents")
	}
	c.Refused("export_package", tools.ExportIn{URI: "keel://workflows/bug", Path: filepath.Join(w.Home, "unconfined")}, "from agents")
	c.Refused("put_agent", `{"handle": "thief", "provider": "custom", "command": "env", "env": ["KEEL_SECRET_TOKEN"]}`, "keel's own variables")

	attaching := job(w.Agent(putRight))
	attaching.Files.Files = []string{hidden}
	keelai, _ := asKeelai(w, c)
	keelai.Refused("open_session", attaching, "from agents")
	c.Await(c.Open(attaching), policy.Done)
}

func TestAShellCannotReadAnotherProjectsBase(t *testing.T) {
	t.Parallel()
	w := confinedWorld(t)
	c := w.Connect()
	library := kt.New(t, "echo library >INDEX.md").Repo
	bases := map[string]string{"library": library}
	for _, name := range []string{"ours", "theirs"} {
		bases[name] = writeFiles(t, gittest.Dir(t), map[string]string{"INDEX.md": name + "\n"})
	}
	for name, source := range bases {
		c.Do("put_guidance", tools.GuidanceIn{Name: name, Source: &source})
	}
	c.Do("put_project", tools.ProjectIn{Name: "other", Path: library, Guidance: &[]string{"ours", "theirs", "library"}})
	c.Do("put_project", tools.ProjectIn{Name: "shop", Path: w.Repo, Guidance: &[]string{"ours"}})
	turn := enterTurn(w, c, tools.OpenIn{})
	read := turn.sh("for base in " + bases["ours"] + " " + bases["theirs"] + " " + library + "; do cat $base/INDEX.md 2>/dev/null; done")
	kt.Equal(t, "what the shell reads", read, "ours\nlibrary")
}
