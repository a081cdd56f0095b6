package code_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"keel/engine/code"
	"keel/engine/workspace/gittest"
)

func TestKindsOfChange(t *testing.T) {
	blocks := strings.Split(strings.TrimSpace(string(must(os.ReadFile("testdata/kinds.txt"))(t))), "\n\n")
	for _, block := range blocks[1:] {
		lines := strings.Split(block, "\n")
		t.Run(lines[0], func(t *testing.T) {
			t.Parallel()
			files := map[string]string{"package.json": "{}", "src/other.js": "", "test/other.test.js": "import '../src/other.js'"}
			for _, line := range lines[1 : len(lines)-1] {
				path, content, _ := strings.Cut(line, ": ")
				files[path] = strings.ReplaceAll(content, `\n`, "\n")
			}
			dir, all := repository(t, files), strings.HasSuffix(lines[0], ": all")
			path, content, written := strings.Cut(strings.TrimPrefix(lines[len(lines)-1], "> "), ": ")
			if !written {
				content = files[path] + "\n"
			}
			write(t, dir, path, content)

			want := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(path string) bool {
				return !strings.Contains(path, "hit") && (!all || path != "test/other.test.js")
			})
			got := must(open(t, dir, code.Options{}).Uncommitted(t.Context()))(t).Tests()
			if !slices.Equal(selected(got), want) || got.All != all || all && got.Reason == "" {
				t.Errorf("got %+v, want %q", got, want)
			}
		})
	}
}

// repository commits the files.
func repository(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := gittest.Dir(t)
	for path, content := range files {
		write(t, dir, path, content)
	}
	gittest.Sh(t, dir, "git init -q -b main; git add -A; git commit -qm base")
	return dir
}
