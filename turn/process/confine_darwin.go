package process

import (
	"context"
	"os/exec"
	"slices"
	"sync"
	"time"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// Available says what can confine a child here. It tries, since one sandbox cannot start inside another.
var Available = sync.OnceValue(func() Sandbox {
	root := []string{"/"}
	options := Confinement{Write: root, Read: root, Locks: root, Hide: []string{"/var/empty"}}.seatbelt()
	if _, err := Output(context.Background(), Spec{Path: sandboxExec, Args: append(options, "/usr/bin/true"), Timeout: 10 * time.Second}); err != nil {
		return Sandbox{Missing: err.Error()}
	}
	return Sandbox{Name: "the macOS sandbox"}
})

func startConfined(cmd *exec.Cmd, c Confinement) error {
	cmd.Path, cmd.Args = sandboxExec, slices.Concat([]string{sandboxExec}, c.seatbelt(), []string{"--"}, cmd.Args)
	return cmd.Start()
}
