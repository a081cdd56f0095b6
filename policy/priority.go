package policy

import "cmp"

// Priority says whose jobs go first when there is no room for all.
type Priority string

// The priorities. Left empty, it is normal.
const (
	High   Priority = "high"
	Normal Priority = "normal"
	Low    Priority = "low"
)

// Rank is 1 for the most urgent.
func (p Priority) Rank() int { return cmp.Or(map[Priority]int{High: 1, Low: 3}[p], 2) }

// Precedence is a waiting job's claim to the next free place.
type Precedence struct {
	Rank int
	// Running counts the turns that its session already has.
	Running int
}

// Compare puts the higher priority first, and then the session that has less, so that a wide plan cannot crowd out others.
func (s Precedence) Compare(other Precedence) int {
	return cmp.Or(cmp.Compare(s.Rank, other.Rank), cmp.Compare(s.Running, other.Running))
}
