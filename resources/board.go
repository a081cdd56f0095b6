package resources

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"keel/engine"
	"keel/engine/extend"
	"keel/policy/board"
	"keel/store"
)

func boardResources() []Resource {
	line := func(b board.Board) string {
		return strings.TrimPrefix(b.Project+": ", ": ") + strings.Join(b.Labels(), ", ")
	}
	return []Resource{
		{"keel://boards", "boards", JSON, "The boards.", readShelf(line)},
		{"keel://boards/{board}", "board", JSON, "One board, with its version, and what keeps it from its secrets.", readBoard},
		{"keel://boards/{board}/versions", "board-versions", JSON, "Who saved a board, and when.", readBoardVersions},
		{"keel://boards/{board}/versions/{version}", "board-version", JSON, "A board as it was.", readBoardVersions},
	}
}

// Board is a board as it stands.
type Board struct {
	Version int         `json:"version"`
	By      string      `json:"by"`
	Blocked []string    `json:"blocked,omitempty"`
	Spec    board.Board `json:"spec"`
}

// BoardOf says of a board what keeps it from its secrets.
func BoardOf(ctx context.Context, e *engine.Engine, name string) (Board, error) {
	saved, err := e.Board(ctx, name, 0)
	shown := Board{Version: saved.Version, By: saved.By, Spec: saved.Board}
	for _, name := range saved.Needs() {
		secret, err := e.Vault.Describe(ctx, name)
		if err != nil {
			return shown, err
		}
		secret.Want(saved.Receiver())
		if obstacle := extend.Obstacle(secret, saved.Receiver().Name); obstacle != nil {
			shown.Blocked = append(shown.Blocked, obstacle.Error())
		}
	}
	return shown, err
}

func readBoard(ctx context.Context, r request) (Page, error) {
	shown, err := BoardOf(ctx, r.Engine, r.variables["board"])
	if err != nil {
		return Page{}, err
	}
	return r.document(shown)
}

func readBoardVersions(ctx context.Context, r request) (Page, error) {
	type line struct {
		Version int             `json:"version"`
		By      string          `json:"by"`
		At      time.Time       `json:"at"`
		Spec    json.RawMessage `json:"spec,omitempty"`
	}
	name, wanted := r.variables["board"], r.variables["version"]
	versions, err := r.Store.BoardVersions(ctx, name, 1000)
	if err != nil {
		return Page{}, err
	}
	var lines []line
	for _, v := range versions {
		l := line{Version: v.Version, By: v.Author, At: time.UnixMilli(v.Saved).UTC()}
		if lines = append(lines, l); strconv.Itoa(v.Version) == wanted {
			l.Spec = v.Body
			return r.document(l)
		}
	}
	if wanted != "" || len(lines) == 0 {
		return Page{}, fmt.Errorf("that version of board %q is %w: read keel://boards, and then keel://boards/NAME/versions", name, store.ErrNotFound)
	}
	return listed(r.Query, lines)
}
