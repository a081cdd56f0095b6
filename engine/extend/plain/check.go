package plain

import (
	"cmp"
	"errors"
	"fmt"

	"keel/engine/extend"
	"keel/policy"
)

// Check holds an item from a file to its own rules, and to what the put tools' schemas allow.
func Check(item policy.Item) error {
	var err error
	switch item := item.(type) {
	case policy.Workflow:
		if item.Subagents > 6 || item.BudgetUSD != nil && *item.BudgetUSD == 0 {
			err = errors.New("max_subagents is at most 6, and budget_usd more than 0")
		}
	case policy.Extension:
		var inline []string
		if _, inline, err = extend.Defuse(item); len(inline) > 0 {
			return fmt.Errorf("a credential is written out in it: put ${%s} there, and set that with `keel secret set`", inline[0])
		}
		err = cmp.Or(err, extend.CheckInput(item))
	case policy.Project:
		item.Path = cmp.Or(item.Path, ".") // It may be left to the machine.
		return item.Validate()
	}
	return cmp.Or(err, item.Validate())
}
