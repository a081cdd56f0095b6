package store

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Outline is guidance without its text, which takes longer to decode than a whole prompt takes to build.
type Outline struct {
	policy.Guidance
	// TextBytes is about the length of the text.
	TextBytes int
	stored    []byte
}

// Whole decodes the text too.
func (o Outline) Whole() (g policy.Guidance, err error) {
	err = json.Unmarshal(o.stored, &g)
	return g, err
}

// Outlines reads all guidance, by name.
func (r Reader) Outlines(ctx context.Context) ([]Outline, error) {
	var rows []itemRow
	if err := r.db.NewSelect().Model(&rows).Where("shelf = ?", policy.Guidances).Order("name").Apply(r.mentions).Scan(ctx); err != nil {
		return nil, err
	}
	outlines := make([]Outline, len(rows))
	for i, row := range rows {
		// Inside a JSON string a quote is escaped, so this can only be the key.
		head, text, hasText := bytes.Cut(row.Item, []byte(`,"text":"`))
		if hasText {
			head = append(bytes.Clone(head), '}')
		}
		outlines[i] = Outline{TextBytes: len(text), stored: row.Item}
		if err := json.Unmarshal(head, &outlines[i].Guidance); err != nil {
			return nil, err
		}
	}
	return outlines, nil
}

type bundleRow struct {
	bun.BaseModel `bun:"table:bundles"`
	Digest        string `bun:",pk"`
	Archive       []byte
}

// Bundle returns the zip of files that guidance names by its digest.
func (r Reader) Bundle(ctx context.Context, digest string) ([]byte, error) {
	row := bundleRow{Digest: digest}
	err := r.db.NewSelect().Model(&row).WherePK().Scan(ctx)
	return row.Archive, notFound(err)
}

// PutBundle keeps a zip of files under its digest.
func (t Tx) PutBundle(ctx context.Context, digest string, archive []byte) error {
	_, err := t.db.NewInsert().Model(&bundleRow{Digest: digest, Archive: archive}).On("CONFLICT DO NOTHING").Exec(ctx)
	return err
}

// DropLooseBundles removes the bundles that no guidance names.
func (t Tx) DropLooseBundles(ctx context.Context) error {
	outlines, err := t.Mentioning("bundle").Outlines(ctx)
	if err != nil {
		return err
	}
	named := []string{""}
	for _, o := range outlines {
		named = append(named, o.Bundle)
	}
	_, err = t.db.NewDelete().Model((*bundleRow)(nil)).Where("digest NOT IN (?)", bun.List(named)).Exec(ctx)
	return err
}
