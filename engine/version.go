package engine

import (
	"os"
	"runtime/debug"

	"keel/policy"
)

// release is set by the linker, in .release/build.
var release string

// Version is the release's version, or else the one that the Go toolchain stamped.
func Version() string {
	if release != "" {
		return release
	} else if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// installed describes the file that this process was started from, as it is now.
func installed() (path string, build policy.Build) {
	path, _ = os.Executable() // A binary that cannot be found is older than any other.
	build.Version = Version()
	if info, err := os.Stat(path); err == nil {
		build.Built, build.Size = info.ModTime().UnixMicro(), info.Size()
	}
	return path, build
}
