package keeltest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// Changelog is that of each made-up package.
const Changelog = `# Changelog

## 2.0.0

- **Breaking:** hello is now greet.

## 1.1.0

- Quicker.

## 1.0.0

- The first release.
`

// ServeNPM gives the world a registry on loopback, with the packages greeter and plugin. A package's last release is its latest.
func (w *World) ServeNPM() {
	if _, err := exec.LookPath("npm"); err != nil {
		w.T.Skip("npm is not installed")
	}
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	w.T.Cleanup(server.Close)
	const hello, greet = "exports.hello = () => 'hi'", "exports.greet = () => 'hi'"
	for name, releases := range map[string][]struct{ version, more, code string }{
		"greeter": {{"1.0.0", "", hello}, {"1.1.0", "", hello}, {"2.0.0", `, "engines": {"node": ">=18"}`, greet}},
		"plugin":  {{"1.0.0", `, "peerDependencies": {"greeter": "^1"}`, ""}},
	} {
		var versions []string
		for _, r := range releases {
			manifest := fmt.Sprintf(`{"name": %q, "version": %q%s`, name, r.version, r.more)
			tarball := packed(w.T, map[string]string{"package.json": manifest + "}", "index.js": r.code, "CHANGELOG.md": Changelog})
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

func packed(t testing.TB, content map[string]string) []byte {
	files := fstest.MapFS{}
	for name, text := range content {
		files["package/"+name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	var out bytes.Buffer
	squeezed := gzip.NewWriter(&out)
	archive := tar.NewWriter(squeezed)
	if err := errors.Join(archive.AddFS(files), archive.Close(), squeezed.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}
