package report

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"keel/turn/process"
)

//go:embed hook.cjs
var nodeHook []byte

// Instrument returns the variables that make pytest, Jest, Vitest and Mocha write
// reports into dir and run on past a failure, however a command reaches them.
// The hook for Node is written to hookDir, which should not change between runs,
// since build tools key their caches on the environment.
func Instrument(env []string, dir, hookDir string) ([]string, error) {
	hook := filepath.Join(hookDir, "keel-hook.cjs")
	// An earlier check may have left a link there.
	if err := errors.Join(os.RemoveAll(hook), os.WriteFile(hook, nodeHook, 0o600)); err != nil {
		return nil, err
	}
	extend := func(key, value string) string {
		return key + "=" + strings.TrimSpace(process.Getenv(env, key)+" "+value)
	}
	return []string{
		"KEEL_REPORTS=" + dir,
		extend("NODE_OPTIONS", `--require "`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(hook)+`"`),
		extend("PYTEST_ADDOPTS", "--maxfail=0 --continue-on-collection-errors -o junit_family=xunit1 "+
			strconv.Quote("--junitxml="+filepath.Join(dir, "pytest.xml"))),
	}, nil
}
