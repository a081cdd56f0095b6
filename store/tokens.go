package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Token is what is known of a token.
type Token struct {
	policy.Caller
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

type tokenRow struct {
	bun.BaseModel    `bun:"table:tokens"`
	Name             string `bun:",pk"`
	Hash             string
	Caller           []byte
	Created, Expires int64
}

// AddToken stores a token under its hash, and reports whether its name was free.
func (t Tx) AddToken(ctx context.Context, hash string, token Token) (bool, error) {
	row := tokenRow{Name: token.Name, Hash: hash, Created: token.Created.UnixMicro()}
	if !token.Expires.IsZero() {
		row.Expires = token.Expires.UnixMicro()
	}
	row.Caller, _ = json.Marshal(token.Caller) // It is plain data.
	return affected(t.db.NewInsert().Model(&row).On("CONFLICT DO NOTHING").Exec(ctx))
}

// RemoveToken reports whether there was a token of that name.
func (t Tx) RemoveToken(ctx context.Context, name string) (bool, error) {
	return affected(t.db.NewDelete().Model(&tokenRow{Name: name}).WherePK().Exec(ctx))
}

// Tokens lists the tokens, or given a hash the one that has it.
func (r Reader) Tokens(ctx context.Context, hash string) ([]Token, error) {
	var rows []tokenRow
	q := r.db.NewSelect().Model(&rows).Order("name")
	if hash != "" {
		q.Where("hash = ?", hash)
	}
	err := q.Scan(ctx)
	tokens := make([]Token, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal(row.Caller, &tokens[i].Caller); err != nil {
			return nil, err
		}
		if tokens[i].Created = time.UnixMicro(row.Created).UTC(); row.Expires != 0 {
			tokens[i].Expires = time.UnixMicro(row.Expires).UTC()
		}
	}
	return tokens, err
}
