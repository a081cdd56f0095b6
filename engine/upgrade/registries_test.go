package upgrade_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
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

func packed(t *testing.T, content files) []byte {
	var out bytes.Buffer
	squeezed := gzip.NewWriter(&out)
	archive := tar.NewWriter(squeezed)
	for name, text := range content {
		must(t, archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(text))}))
		fmt.Fprint(archive, text)
	}
	must(t, archive.Close())
	must(t, squeezed.Close())
	return out.Bytes()
}

const notes = `# Changelog

## 2.0.0

- **Breaking:** hello is now greet.

## 1.1.0

- Quicker.

## 1.0.0

- The first release.
`

// serveNPM gives a world a registry on loopback. A package's last release is its latest.
func serveNPM(w *kt.World, t *testing.T) {
	need(t, "npm")
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	const hello, greet = "exports.hello = () => 'hi'", "exports.greet = () => 'hi'"
	for name, releases := range map[string][]struct{ version, more, code string }{
		"greeter": {{"1.0.0", "", hello}, {"1.1.0", "", hello}, {"2.0.0", `, "engines": {"node": ">=18"}`, greet}},
		"plugin":  {{"1.0.0", `, "peerDependencies": {"greeter": "^1"}`, ""}},
	} {
		var versions []string
		for _, r := range releases {
			manifest := fmt.Sprintf(`{"name": %q, "version": %q%s`, name, r.version, r.more)
			tarball := packed(t, files{"package.json": manifest + "}", "index.js": r.code, "CHANGELOG.md": notes})
			at, sum := fmt.Sprintf("/%s/-/%[1]s-%s.tgz", name, r.version), sha512.Sum512(tarball)
			mux.HandleFunc(at, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(tarball) })
			versions = append(versions, fmt.Sprintf(`%q: %s, "dist": {"tarball": %q, "integrity": "sha512-%s"}}`, r.version, manifest, server.URL+at, base64.StdEncoding.EncodeToString(sum[:])))
		}
		mux.HandleFunc("/"+name, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"name": %q, "dist-tags": {"latest": %q}, "versions": {%s}}`, name, releases[len(releases)-1].version, strings.Join(versions, ","))
		})
	}
	w.Env = append(w.Env, "NPM_CONFIG_REGISTRY="+server.URL, "YARN_REGISTRY="+server.URL, "NPM_CONFIG_UPDATE_NOTIFIER=false", "NPM_CONFIG_AUDIT=false")
	w.Write(".yarnrc", "disable-self-update-check true\n")
	w.Env = append(w.Env, "YARN_CACHE_FOLDER="+filepath.Join(w.Dir, "yarn")) // For root, yarn keeps it outside HOME.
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
				"go.mod": manifest, "CHANGELOG.md": notes, "a.go": fmt.Sprintf("package %s\n\nfunc %s() string { return \"hi\" }\n", name, function),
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
			info + "METADATA": "Metadata-Version: 2.1\nName: py-greeter\nVersion: " + version + "\n\n" + notes,
			info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "RECORD":   "greeter.py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
		}))
	}
	wheels := filepath.Join(w.Dir, "wheels")
	w.Env = append(w.Env, "PIP_NO_INDEX=1", "PIP_FIND_LINKS="+wheels, "PIP_DISABLE_PIP_VERSION_CHECK=1", "UV_OFFLINE=1")
	w.Write(".config/uv/uv.toml", fmt.Sprintf("no-index = true\nfind-links = [%q]\n", wheels))
}
