package disk

import (
	"time"

	"golang.org/x/sys/unix"
)

// stamp is a hash of what stat says about a file, and 0 for one that is missing.
//
// A clock ticks coarsely, so a file can change twice within one timestamp. A stamp
// that was taken that soon after a change is marked racy, and vouches for nothing.
type stamp uint64

const racy stamp = 1

func newStamp(st *unix.Stat_t, now time.Time) stamp {
	var hash uint64
	// The change time is one that no program can set back.
	for _, part := range [...]uint64{uint64(st.Ctim.Nano()), uint64(st.Mtim.Nano()), uint64(st.Size), st.Ino, uint64(st.Mode)} {
		hash = (hash ^ part) * 0x9e3779b97f4a7c15
		hash ^= hash >> 29
	}
	tick := 25 * time.Millisecond
	if st.Ctim.Nsec == 0 {
		tick = 2500 * time.Millisecond // The file system keeps whole seconds, or even pairs of them.
	}
	if st.Ctim.Nano() > now.Add(-tick).UnixNano() {
		return stamp(hash) | racy
	}
	return stamp(hash) &^ racy
}

func (s stamp) equals(now stamp) bool     { return s|racy == now|racy }
func (s stamp) vouchesFor(now stamp) bool { return s&racy == 0 && s.equals(now) }
