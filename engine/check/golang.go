package check

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"keel/engine/check/suite"
	"keel/turn/process"
)

// goEnv makes a go test that lies deep in a command name its tests, and keeps Go's caches from answering for other code.
func (s *site) goEnv(ctx context.Context, command suite.Command, env []string) (extra []string) {
	if len(suite.Projects(s.files.Names(), "go.mod")) == 0 {
		return nil
	}
	flags := ""
	if !command.Runner.ReportsTests() {
		flags = " -test.v=true -test.count=1"
	}
	if define := s.strayHeaders(); define != "" {
		flags += " -asmflags=./...=-D=" + define
		extra = append(extra, "CGO_CPPFLAGS="+process.Getenv(env, "CGO_CPPFLAGS")+" -D"+define)
	}
	if flags == "" {
		return nil
	}
	// The variable would hide what `go env -w` has set.
	set, err := process.Output(ctx, process.Spec{Path: "go", Args: []string{"env", "GOFLAGS"}, Dir: "/", Env: env, Timeout: time.Minute})
	if err != nil {
		return nil
	}
	return append(extra, "GOFLAGS="+strings.TrimSpace(string(set))+flags)
}

// strayHeaders names a macro after the C headers that lie in no Go package, to which Go's build cache is blind.
func (s *site) strayHeaders() string {
	packages, sum, found := map[string]bool{}, sha256.New(), false
	for _, name := range s.files.Names() {
		if strings.HasSuffix(name, ".go") {
			packages[path.Dir(name)] = true
		}
	}
	for _, name := range s.files.Names() {
		if ext := path.Ext(name); (ext == ".h" || ext == ".hpp") && !packages[path.Dir(name)] {
			data, _ := os.ReadFile(filepath.Join(s.tree.Path, name))
			sum.Write(data)
			found = true
		}
	}
	if !found {
		return ""
	}
	return fmt.Sprintf("KEEL_HEADERS_%.8x", sum.Sum(nil))
}
