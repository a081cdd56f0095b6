package engine

import (
	"context"
	"errors"
	"strings"

	"keel/engine/check"
	"keel/engine/planning"
	"keel/policy"
)

// Verify runs the commands, or else the project's checks, on the checkout as it stands, and checks its PLAN.md.
func (i Inspection) Verify(ctx context.Context, commands []string) (planning.Verification, error) {
	var q check.Query
	runner, err := i.runner(ctx, &q)
	if err != nil {
		return planning.Verification{}, err
	}
	if len(commands) > 0 {
		q.Checks = nil
	}
	for _, command := range commands {
		if strings.TrimSpace(command) == "" {
			return planning.Verification{}, errors.New("a check is blank, and so would always pass: give it a command")
		}
		q.Checks = append(q.Checks, policy.Check{Name: command, Command: command})
	}
	return planning.Verify(ctx, runner, q.Checks), nil
}
