package process

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

func shell(command string) Spec {
	spec := Shell(command)
	spec.Env, spec.Timeout = []string{"PATH=" + os.Getenv("PATH")}, time.Minute
	return spec
}

func TestRun(t *testing.T) {
	var out strings.Builder
	spec := shell("sleep 600 & echo $!; exit 3")
	spec.Stdout = &out
	exit, err := Run(t.Context(), spec)
	pid, _ := strconv.Atoi(strings.TrimSpace(out.String()))
	left, _ := newFamily("none", pid).members()
	if err != nil || exit.Code != 3 || pid == 0 || len(left) > 0 {
		t.Fatal(exit, err, pid, left)
	}
	got, err := Output(t.Context(), shell("echo out; echo err >&2; exit 2"))
	if failed, ok := errors.AsType[*ExitError](err); !ok || failed.Code != 2 || failed.Stderr != "err\n" || string(got) != "out\n" {
		t.Fatal(got, err)
	}
}
