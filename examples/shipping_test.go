package examples

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

// The archive holds a script that starts the tests' keel, since compressing keel itself takes seconds.
func TestReleaseAssemblesABundleThatStarts(t *testing.T) {
	w := world(t)
	need(t, "jq", "shasum", "node")
	name := "keel-1.2.0-" + runtime.GOOS + "-" + runtime.GOARCH
	w.Write(name+"/keel", read(t, filepath.Join(w.Dir, "bin/keel")))
	w.Write("bin/mcpb", "#!/bin/sh\nexec '"+kt.NPM(t, ".bin/mcpb")+"' \"$@\"")
	w.Run("tar", "-C", w.Dir, "-czf", filepath.Join(w.Dir, name+".tar.gz"), name)
	w.Env = append(w.Env, "DIST="+w.Dir, "GITHUB_REPOSITORY=owner/name")
	w.Run(filepath.Join(kt.Root(), ".release/assemble"), "v1.2.0")

	bundle, unpacked := filepath.Join(w.Dir, "keel-1.2.0.mcpb"), filepath.Join(w.Dir, "a folder")
	kt.Equal(t, "the registry's entry", w.Run("jq", "-r", ".name, .version, .packages[0].identifier, .packages[0].fileSha256", filepath.Join(w.Dir, "server.json")),
		fmt.Sprintf("io.github.owner/name\n1.2.0\nhttps://github.com/owner/name/releases/download/v1.2.0/keel-1.2.0.mcpb\n%x\n", sha256.Sum256([]byte(read(t, bundle)))))
	w.Run(kt.NPM(t, ".bin/mcpb"), "unpack", bundle, unpacked)
	command := w.Run("jq", "-r", ".server.mcp_config | .command, .args[]", filepath.Join(unpacked, "manifest.json"))
	words := strings.Split(strings.TrimSpace(strings.ReplaceAll(command, "${__dirname}", unpacked)), "\n")
	kt.Contains(t, w.Run(words[0], append(words[1:], "--help")...), "Serve MCP on stdio")
}

func TestPluginIsValidAndInstalls(t *testing.T) {
	w := world(t)
	w.Model(policy.Claude)
	for _, dir := range []string{".", "examples/claude-plugin"} {
		kt.Contains(t, w.Run(kt.NPM(t, ".bin/claude"), "plugin", "validate", "--strict", filepath.Join(kt.Root(), dir)), "Validation passed")
	}
	w.Run("cp", "-R", filepath.Join(kt.Root(), ".claude-plugin"), filepath.Join(kt.Root(), "examples"), ".")
	w.Env = append(w.Env, "PATH="+filepath.Join(w.Dir, "bin")+":"+w.Getenv("PATH"), "MCP_TIMEOUT=240000")
	w.Run(kt.NPM(t, ".bin/claude"), "plugin", "marketplace", "add", "./")
	w.Run(kt.NPM(t, ".bin/claude"), "plugin", "install", "keel@keel")
	kt.Contains(t, w.Run(kt.NPM(t, ".bin/claude"), "mcp", "list"), "plugin:keel:keel", "Connected")
}

func TestSkillCallsToolsAsTheyAre(t *testing.T) {
	calls := regexp.MustCompile("`(\\w+) (\\{.*?\\})`").FindAllStringSubmatch(read(t, "claude-plugin/skills/keel/SKILL.md"), -1)
	if len(calls) < 5 {
		t.Fatalf("only %d calls are found", len(calls))
	}
	all := tools.All()
	for _, call := range calls {
		i := slices.IndexFunc(all, func(tool tools.Tool) bool { return tool.Name == call[1] })
		if i < 0 {
			t.Fatalf("there is no tool %s", call[1])
		}
		for argument := range kt.Decode[map[string]json.RawMessage](t, call[2]) {
			if _, known := all[i].InputSchema().Properties.Get(argument); !known {
				t.Errorf("%s takes no %s", call[1], argument)
			}
		}
	}
}
