package store

import (
	"context"
	"encoding/json"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Sealed is an encrypted value.
type Sealed struct {
	bun.BaseModel `bun:"table:secrets"`
	Name          string `bun:",pk"`
	Sealed        []byte
	// SealedTo is the id of the key that opens it, and empty for a pending secret.
	SealedTo string
}

type secretRow struct {
	Sealed `bun:",extend"`
	About  []byte
}

// Secret is a secret and its encrypted value.
type Secret struct {
	policy.Secret
	Value Sealed
}

// Secrets reads the secrets by name: those named, or all.
func (r Reader) Secrets(ctx context.Context, names ...string) ([]Secret, error) {
	var rows []secretRow
	q := r.db.NewSelect().Model(&rows).Order("name")
	if len(names) > 0 {
		q.Where("name IN (?)", bun.List(names))
	}
	if err := q.Scan(ctx); err != nil {
		return nil, err
	}
	secrets := make([]Secret, len(rows))
	for i, row := range rows {
		secrets[i].Value = row.Sealed
		if err := json.Unmarshal(row.About, &secrets[i].Secret); err != nil {
			return nil, err
		}
	}
	return secrets, nil
}

// CountSecrets counts them, pending or set.
func (r Reader) CountSecrets(ctx context.Context) (count int, err error) {
	err = r.db.NewSelect().Table("secrets").ColumnExpr("COUNT(*)").Scan(ctx, &count)
	return count, err
}

// SealedValues reads every value that is set, and nothing else.
func (r Reader) SealedValues(ctx context.Context) (values []Sealed, err error) {
	err = r.db.NewSelect().Model(&values).Where("sealed_to <> ''").Scan(ctx)
	return values, err
}

// PutSecret stores a secret, replacing any of the same name.
func (t Tx) PutSecret(ctx context.Context, s Secret) error {
	about, err := json.Marshal(s.Secret)
	if err != nil {
		return err
	}
	s.Value.Name = s.Name
	_, err = t.db.NewInsert().Model(&secretRow{s.Value, about}).On("CONFLICT (name) DO UPDATE").
		Set("about = EXCLUDED.about, sealed = EXCLUDED.sealed, sealed_to = EXCLUDED.sealed_to").Exec(ctx)
	return err
}

// DeleteSecret removes a secret and its grants.
func (t Tx) DeleteSecret(ctx context.Context, name string) error {
	_, err := t.db.NewDelete().Model(&Sealed{Name: name}).WherePK().Exec(ctx)
	return err
}
