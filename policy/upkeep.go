package policy

import (
	"slices"

	"golang.org/x/mod/semver"
)

// Build tells one keel binary from another.
type Build struct {
	Version string
	// Built is its file's time, in microseconds since 1970, and Size the file's size.
	Built, Size int64
}

// Before reports whether b is the older. Versions decide where both have one and they differ, and otherwise the files' times.
// A build that changes nothing still touches its file, so those of one size count as the same.
func (b Build) Before(other Build) bool {
	if order := semver.Compare(b.Version, other.Version); order != 0 && semver.IsValid(b.Version) && semver.IsValid(other.Version) {
		return order < 0
	}
	return b.Built < other.Built && b.Size != other.Size
}

// HandedOver reports whether the session's record may go without a look at its repository:
// it changed nothing, or exactly its head has left keel's hands.
//
// A patch or a zip lies among the session's own files, so it does not count. Nor does any delivery of
// roadmap tasks, whose claims stand until the work is merged.
func (s Session) HandedOver() bool {
	if s.LeftWorkAside() {
		return false
	} else if !s.Changes() || s.Head.Tree == s.Base.Tree {
		return true
	}
	return !slices.ContainsFunc(s.Nodes, func(n *Node) bool { return n.Task() != "" }) &&
		slices.ContainsFunc(s.Deliveries, func(d Delivery) bool { return d.Commit == s.Head.ID && d.As != "patch" && d.As != "zip" })
}

// LeftWorkAside reports whether a session that is not done has commits on a node's branch that never reached its own.
func (s Session) LeftWorkAside() bool {
	return s.State() != Done && slices.ContainsFunc(s.Nodes, func(n *Node) bool {
		return n.Slot != "" && n.Head.ID != "" && n.Head.Tree != n.Start.Tree && n.Landings == 0
	})
}
