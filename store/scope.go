package store

import (
	"slices"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Scope is the part of a store that one caller sees. To a query, the rest does not exist.
type Scope struct {
	Projects []string
	Items    map[policy.Ref]bool
}

// Within returns the store as a scope sees it. It is closed with the whole.
func (s *Store) Within(scope Scope) *Store {
	narrow := *s
	narrow.scope = &scope
	return &narrow
}

// sessions narrows a query of sessions. keelai's may tell of any project.
func (s *Scope) sessions(q *bun.SelectQuery) *bun.SelectQuery {
	if s == nil {
		return q
	}
	return q.Where("project IN (?) AND agent <> ?", bun.List(s.Projects), policy.Keelai)
}

// shows is [Scope.sessions] for one that has been read.
func (s *Scope) shows(h Heading) bool {
	return s == nil || slices.Contains(s.Projects, h.Project) && h.Agent != policy.Keelai
}

func (s *Scope) requirements(q *bun.SelectQuery) *bun.SelectQuery {
	if s == nil {
		return q
	}
	return q.Where("origin IN (?0) AND target IN (?0)", bun.List(s.Projects))
}

// shelf narrows a query of one shelf of the catalog.
func (s *Scope) shelf(shelf policy.Shelf) func(*bun.SelectQuery) *bun.SelectQuery {
	return func(q *bun.SelectQuery) *bun.SelectQuery {
		if s == nil {
			return q
		}
		names := []string{""} // A list cannot be empty.
		for ref := range s.Items {
			if ref.Shelf == shelf {
				names = append(names, ref.Name)
			}
		}
		return q.Where("name IN (?)", bun.List(names))
	}
}
