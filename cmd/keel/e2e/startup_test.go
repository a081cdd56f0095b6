package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
)

func TestNoPackageOfKeelsWorksAsItStarts(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(kt.Binary(t), "version")
	cmd.Env = []string{"GODEBUG=inittrace=1"}
	trace, err := cmd.CombinedOutput()
	kt.Equal(t, "the error", err, nil)
	kt.Contains(t, string(trace), "init keel/")
	for line := range strings.Lines(string(trace)) {
		var name string
		var at, took float64
		var allocated int
		if _, err := fmt.Sscanf(line, "init keel/%s @%f ms, %f ms clock, %d bytes", &name, &at, &took, &allocated); err == nil && allocated > 32<<10 {
			t.Errorf("%s allocates %d bytes at each start: use pattern.Lazy or sync.OnceValue", name, allocated)
		}
	}
}
