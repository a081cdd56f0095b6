package upgrade_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
)

type files map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not installed")
	}
}

func zipped(t *testing.T, prefix string, content files) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, text := range content {
		file, err := archive.Create(prefix + name)
		must(t, err)
		fmt.Fprint(file, text)
	}
	must(t, archive.Close())
	return out.String()
}

// serveGo gives a world a module proxy in a folder.
func serveGo(w *kt.World, t *testing.T) {
	for module, versions := range map[string][]string{
		"example.com/greeter": {"v1.0.0", "v1.1.0"}, "example.com/greeter/v2": {"v2.0.0"},
		"example.com/greeter/extra": {"v1.0.0", "v1.0.1"}, "example.com/idle": {"v1.0.0", "v1.0.1"}, "example.com/old": {"v1.0.0", "v1.0.1"},
	} {
		name, function := filepath.Base(strings.TrimSuffix(module, "/v2")), map[bool]string{false: "Hello", true: "Greet"}[strings.HasSuffix(module, "/v2")]
		at, manifest := "proxy/"+module+"/@v/", "module "+module+"\n\ngo 1.21\n"
		w.Write(at+"list", strings.Join(versions, "\n"))
		for _, version := range versions {
			w.Write(at+version+".info", fmt.Sprintf(`{"Version": %q}`, version))
			w.Write(at+version+".mod", manifest)
			w.Write(at+version+".zip", zipped(t, module+"@"+version+"/", files{
				"go.mod": manifest, "CHANGELOG.md": kt.Changelog, "a.go": fmt.Sprintf("package %s\n\nfunc %s() string { return \"hi\" }\n", name, function),
			}))
		}
	}
	modules := filepath.Join(w.Dir, "modules")
	must(t, os.Mkdir(modules, 0o700))
	w.Env = append(w.Env, "GOPROXY=file://"+filepath.Join(w.Dir, "proxy"), "GOSUMDB=off", "GOMODCACHE="+modules, "GOFLAGS=-modcacherw -trimpath -vet=off")
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", modules).Run() })
}

// serveWheels gives a world a folder of wheels in place of an index.
func serveWheels(w *kt.World, t *testing.T) {
	need(t, "pytest")
	for version, function := range map[string]string{"1.0.0": "hello", "2.0.0": "greet"} {
		info := "py_greeter-" + version + ".dist-info/"
		w.Write("wheels/py_greeter-"+version+"-py3-none-any.whl", zipped(t, "", files{
			"greeter.py":      "def " + function + "():\n    return 'hi'\n",
			info + "METADATA": "Metadata-Version: 2.1\nName: py-greeter\nVersion: " + version + "\n\n" + kt.Changelog,
			info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "RECORD":   "greeter.py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
		}))
	}
	wheels := filepath.Join(w.Dir, "wheels")
	w.Env = append(w.Env, "PIP_NO_INDEX=1", "PIP_FIND_LINKS="+wheels, "PIP_DISABLE_PIP_VERSION_CHECK=1", "UV_OFFLINE=1")
	w.Write(".config/uv/uv.toml", fmt.Sprintf("no-index = true\nfind-links = [%q]\n", wheels))
}
