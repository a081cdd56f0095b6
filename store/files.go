package store

import (
	"context"

	"github.com/uptrace/bun"
)

// File is one of a session's files, for machines that share no disk.
type File struct {
	bun.BaseModel `bun:"table:files"`
	Session       string `bun:",pk"`
	// Name is its path in the session's folder.
	Name    string `bun:",pk"`
	Content []byte
}

// KeepFile stores a file. A name is never used for other content.
func (t Tx) KeepFile(ctx context.Context, file File) error {
	_, err := t.db.NewInsert().Model(&file).On("CONFLICT DO NOTHING").Exec(ctx)
	return err
}

// FileNames lists a session's files.
func (r Reader) FileNames(ctx context.Context, session string) (names []string, err error) {
	err = r.db.NewSelect().Model((*File)(nil)).Column("name").Where("session = ?", session).Scan(ctx, &names)
	return names, err
}

// File reads one of a session's files.
func (r Reader) File(ctx context.Context, session, name string) (File, error) {
	file := File{Session: session, Name: name}
	err := r.db.NewSelect().Model(&file).WherePK().Scan(ctx)
	return file, notFound(err)
}
