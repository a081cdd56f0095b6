package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/uptrace/bun"

	"keel/policy"
)

type itemRow struct {
	bun.BaseModel `bun:"table:catalog"`
	Shelf         policy.Shelf `bun:",pk"`
	Name          string       `bun:",pk"`
	Item          []byte
}

// Items reads the stored items of one type, by name: those named, or all.
func Items[T policy.Item](ctx context.Context, r Reader, names ...string) ([]T, error) {
	var zero T
	var rows []itemRow
	q := r.db.NewSelect().Model(&rows).Where("shelf = ?", zero.Ref().Shelf).Order("name").Apply(r.scope.shelf(zero.Ref().Shelf), r.mentions)
	if len(names) > 0 {
		q.Where("name IN (?)", bun.List(names))
	}
	if err := q.Scan(ctx); err != nil {
		return nil, err
	}
	items := make([]T, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal(row.Item, &items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Mentioning returns a reader that skips the items whose JSON does not have the text in it, which spares decoding them.
// The text may be anywhere in one, so the caller still looks at the field that it means.
func (r Reader) Mentioning(text string) Reader {
	quoted, _ := json.Marshal(text) // A string always encodes.
	r.mention = quoted[1 : len(quoted)-1]
	return r
}

func (r Reader) mentions(q *bun.SelectQuery) *bun.SelectQuery {
	if len(r.mention) == 0 {
		return q
	}
	return q.Where(r.backend.phrases().holds, bun.Ident("item"), r.mention)
}

// Names lists the stored names of one shelf.
func (r Reader) Names(ctx context.Context, shelf policy.Shelf) (names []string, err error) {
	err = r.db.NewSelect().Model((*itemRow)(nil)).Column("name").Where("shelf = ?", shelf).Apply(r.scope.shelf(shelf)).Scan(ctx, &names)
	return names, err
}

// Put stores an item, replacing any of the same name.
func (t Tx) Put(ctx context.Context, item policy.Item) error {
	if t.scope != nil { // The name may be that of an item which it cannot see.
		return errors.New("a token that is for some projects only cannot change the catalog")
	}
	data, err := json.Marshal(item)
	if err != nil {
		return err
	}
	row := itemRow{Shelf: item.Ref().Shelf, Name: item.Ref().Name, Item: data}
	if _, err = t.db.NewInsert().Model(&row).On("CONFLICT (shelf, name) DO UPDATE").Set("item = EXCLUDED.item").Exec(ctx); err != nil {
		return err
	}
	return t.newEdition(ctx)
}

// Delete removes an item, and reports whether it was stored.
func (t Tx) Delete(ctx context.Context, ref policy.Ref) (bool, error) {
	if err := t.newEdition(ctx); err != nil {
		return false, err
	}
	return affected(t.db.NewDelete().Model(&itemRow{Shelf: ref.Shelf, Name: ref.Name}).WherePK().Exec(ctx))
}
