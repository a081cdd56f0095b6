package engine

import (
	"syscall"

	"keel/policy"
)

// leastRoom is the free space below which a disk counts as full.
const leastRoom = 2 << 20

// FullDisk says so if the disk of keel's home is full. A worker cannot, since it can record nothing then.
func (e *Engine) FullDisk() string {
	var disk syscall.Statfs_t
	if syscall.Statfs(e.Config.Home, &disk) != nil || disk.Blocks == 0 || disk.Bavail*uint64(disk.Bsize) >= leastRoom {
		return ""
	}
	return "The disk that holds " + e.Config.Home + " is full, so work here stands still. Free some space, and it goes on."
}

// blameDisk has a run that failed on a full disk done again. It neither ends its session, nor sends an agent to repair what is sound.
func blameDisk(event policy.Event) policy.Event {
	if event.Result == nil {
		return policy.Event{Kind: policy.Lost, Text: "The disk was full, so this runs again."}
	} else if event.Result.Ending == policy.Crashed || event.Result.Ending == policy.NoWorktree {
		event.Result.Ending, event.Result.Detail = policy.Interrupted, "the disk was full: "+event.Result.Detail
	}
	return event
}
