package oracletest

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"keel/turn/process"
)

// Run gives the output of a program, and skips the test if the program is not installed.
func Run(t testing.TB, dir string, env []string, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not on PATH", program)
	}
	out, err := process.Output(t.Context(), process.Spec{
		Path: program, Args: args, Dir: dir, Env: append(os.Environ(), env...), Timeout: 30 * time.Minute,
	})
	check(t, err)
	return string(out)
}
