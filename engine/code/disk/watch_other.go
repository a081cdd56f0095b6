//go:build !linux

package disk

import "sync/atomic"

// watcher never exists here: FSEvents delivers with a delay, so it cannot vouch for the present.
type watcher struct{ failed atomic.Bool }

func newWatcher(string) *watcher { return nil }

func (*watcher) add(string)      {}
func (*watcher) distrust(string) {}
func (*watcher) drain() heard    { return heard{everything: true} }
func (*watcher) close()          {}
