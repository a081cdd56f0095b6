package disk

// heard is where something has happened since the watcher was last drained.
type heard struct {
	folders []string
	// trees are folders that were moved or replaced, with all that lies beneath them.
	trees      []string
	everything bool
}
