package policy

import (
	"fmt"
	"strings"
)

// Confinement is the opener's settings for the sandbox of a session's turns and checks.
type Confinement struct {
	Off bool `json:"off,omitempty"`
	// Writable and Hidden are absolute paths.
	Writable []string `json:"writable,omitempty"`
	Hidden   []string `json:"hidden,omitempty"`
	// Foreign are the folders of other projects' knowledge bases, which are hidden too.
	Foreign []string `json:"foreign,omitempty"`
}

// validPaths refuses a path that would mean something else in each folder.
func validPaths(paths []string) error {
	for _, path := range paths {
		if !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "~/") {
			return fmt.Errorf("the path %q must start with / or ~/", path)
		}
	}
	return nil
}

// askUnconfined asks once for the whole case. The other nodes wait for that answer.
func (s *step) askUnconfined(n *Node) {
	s.ask(n, Decision{Kind: DecideUnconfined, Question: fmt.Sprintf(
		"keel cannot confine agents and checks on this machine: %s. Without that they can read and write all that you can, keel's store and secrets included. "+
			"Go on unconfined? keel remembers the answer continue, and does not ask again here.", s.Unconfined)})
}
