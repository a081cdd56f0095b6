package engine

import "keel/engine/ledger"

// Ledger opens the checkout's records. Close it after use.
func (i Inspection) Ledger() *ledger.Ledger {
	return ledger.Open(i.Repo, i.engine.path("memory"))
}
