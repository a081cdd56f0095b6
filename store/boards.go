package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/uptrace/bun"
)

// keptVersions is how many versions of a board can be read.
const keptVersions = 100

// BoardVersion is a board as it was once saved.
type BoardVersion struct {
	bun.BaseModel `bun:"table:board_versions"`
	Board         string `bun:",pk"`
	Version       int    `bun:",pk"`
	Author        string
	// Saved is in Unix milliseconds.
	Saved int64
	Body  []byte
}

// BoardVersions lists up to limit versions of a board, the newest first.
func (r Reader) BoardVersions(ctx context.Context, board string, limit int64) (versions []BoardVersion, err error) {
	err = r.db.NewSelect().Model(&versions).Where("board = ?", board).Order("version DESC").Limit(limit).Scan(ctx)
	return versions, err
}

// AddBoardVersion keeps a board under its next number. Numbers go on after a board is deleted, so none ever means two things.
func (t Tx) AddBoardVersion(ctx context.Context, name, author string, board any) (version int, err error) {
	last, err := t.BoardVersions(ctx, name, 1)
	if err != nil {
		return 0, err
	}
	row := BoardVersion{Board: name, Version: append(last, BoardVersion{})[0].Version + 1, Author: author, Saved: time.Now().UnixMilli()}
	if row.Body, err = json.Marshal(board); err != nil {
		return 0, err
	} else if _, err = t.db.NewInsert().Model(&row).Exec(ctx); err != nil {
		return 0, err
	}
	_, err = t.db.NewDelete().Model((*BoardVersion)(nil)).Where("board = ? AND version <= ?", name, row.Version-keptVersions).Exec(ctx)
	return row.Version, err
}
