package resources

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"keel/engine"
	"keel/engine/catalog"
	"keel/policy"
	"keel/policy/board"
	"keel/store"
)

// Complete lists the values that start with prefix, for a variable of a resource or
// an argument of a prompt. session is that variable's value, where it is known.
func Complete(ctx context.Context, e *engine.Engine, variable, prefix, session string) ([]string, error) {
	if err := e.Ready(ctx); err != nil {
		return nil, err
	}
	values, err := valuesOf(ctx, e, variable, session)
	return slices.DeleteFunc(values, func(value string) bool { return !strings.HasPrefix(value, policy.Name(prefix)) }), err
}

func valuesOf(ctx context.Context, e *engine.Engine, variable, session string) (values []string, err error) {
	shelves := map[string]policy.Shelf{"agent": policy.Agents, "board": board.Shelf, "extension": policy.Extensions, "guidance": policy.Guidances, "project": policy.Projects, "workflow": policy.Workflows}
	if shelf, ok := shelves[variable]; ok {
		return catalog.Names(ctx, e.Store.Reader, shelf)
	}
	if variable == "requirement" {
		live, err := e.Store.Requirements(ctx, "", true)
		for _, r := range live {
			values = append(values, r.ID)
		}
		return values, err
	}
	if variable == "session" {
		headings, err := e.Store.Headings(ctx, store.Filter{Limit: 1000})
		for _, h := range headings {
			values = append(values, h.ID)
		}
		return values, err
	}
	s, err := e.Session(ctx, session)
	if err != nil {
		return nil, nil // The client has not picked a session yet.
	}
	switch {
	case variable == "node":
		for _, node := range s.Nodes {
			values = append(values, node.ID)
		}
	case variable == "turn":
		for turn := range s.Turns {
			values = append(values, strconv.Itoa(turn+1))
		}
	case variable == "log" && s.Proof != nil:
		for _, evidence := range s.Proof.Evidence {
			if name, ok := strings.CutPrefix(logURI(s.ID, evidence), sessionURI(s.ID, "/logs/")); ok {
				values = append(values, name)
			}
		}
	}
	return values, nil
}
