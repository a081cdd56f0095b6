package store

import (
	"context"

	"github.com/uptrace/bun"
)

// Prompt is exactly what a turn was sent.
type Prompt struct {
	bun.BaseModel `bun:"table:prompts"`
	Session       string `bun:",pk"`
	Turn          int    `bun:",pk"`
	System        []byte
	Message       []byte
}

// KeepPrompt stores a turn's prompt. It wakes no waiter.
func (s *Store) KeepPrompt(ctx context.Context, p Prompt) error {
	_, err := s.direct.NewInsert().Model(&p).On("CONFLICT DO NOTHING").Exec(ctx)
	return err
}

// Prompt reads a turn's prompt.
func (r Reader) Prompt(ctx context.Context, session string, turn int) (Prompt, error) {
	p := Prompt{Session: session, Turn: turn}
	err := r.db.NewSelect().Model(&p).WherePK().Scan(ctx)
	return p, notFound(err)
}
