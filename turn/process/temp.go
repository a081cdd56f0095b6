package process

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"keel/config/safefs"
)

// longestTemp leaves room for a socket's name, whose whole path may have 104 bytes.
const longestTemp = 52

// temp is a confined child's temporary folder.
type temp struct {
	path string
	// link is a short name for it, where it needs one.
	link string
	// lasting keeps the caches in it.
	lasting bool
}

func (c *Confinement) makeTemp() (temp, error) {
	t := temp{lasting: c.TempKey != ""}
	t.path = filepath.Join(cmp.Or(c.TempIn, os.TempDir()), tagMark(cmp.Or(c.TempKey, rand.Text()))[:10])
	if err := os.MkdirAll(t.path, 0o700); err != nil {
		return t, fmt.Errorf("make its temporary folder: %s", err.Error())
	}
	if len(t.path) > longestTemp || strings.ContainsAny(t.path, ` '"`) {
		if link := "/tmp/keel-" + rand.Text()[:10]; os.Symlink(t.path, link) == nil {
			t.link = link
		}
	}
	return t, nil
}

// variables lead programs to the folder, also those that take no notice of TMPDIR.
func (t temp) variables(env []string) []string {
	dir := cmp.Or(t.link, t.path)
	option := func(variable, option string) string {
		return variable + "=" + strings.TrimSpace(Getenv(env, variable)+" "+option)
	}
	return []string{
		"TMPDIR=" + dir, "TMPPREFIX=" + dir + "/zsh", "CLAUDE_CODE_TMPDIR=" + dir,
		option("JAVA_TOOL_OPTIONS", "-Djava.io.tmpdir="+dir),
		// The user's own Gradle daemon would do the work unconfined.
		option("GRADLE_OPTS", "-Dorg.gradle.daemon.registry.base="+dir+"/gradle"),
	}
}

func (t temp) remove() {
	if t.link != "" {
		os.Remove(t.link)
	}
	if !t.lasting {
		_ = safefs.RemoveAll(t.path)
		return
	}
	entries, _ := os.ReadDir(t.path)
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, "jest") && name != "node-compile-cache" && name != "metro-cache" {
			_ = safefs.RemoveAll(filepath.Join(t.path, name))
		}
	}
}
