package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"keel/config/spelling"
	"keel/engine"
	"keel/engine/extend/boards"
	"keel/policy"
	"keel/policy/board"
	"keel/resources"
)

// BoardSpec is a board as a caller writes it. Its whole schema would cost every turn too many tokens.
type BoardSpec struct {
	Spec json.RawMessage `json:"spec,omitempty" jsonschema_description:"Saves the board: {note,project,fields:[{key,kind:text|multiline|number|boolean|choice|json|secret,label,default,options,required,secret:NAME}],actions:[{label,steps:[{method,url,headers,body} or {command,args,env,stdin}, with captures:[{as,from:output|json|header,path}],timeout_s]}]}. Strings name fields and captures as {{key}}. There is no shell."`
}

func (s BoardSpec) board(name string) (b board.Board, err error) {
	if len(s.Spec) > board.MaxBytes {
		return b, fmt.Errorf("spec has more than %d KB: split the board", board.MaxBytes>>10)
	} else if err := decode(s.Spec, &b); err != nil {
		return b, fmt.Errorf("spec: %w", err)
	}
	b.Name = policy.Name(name)
	return b, nil
}

// RunBoardIn is the input of run_board.
type RunBoardIn struct {
	Board  string          `json:"board"`
	Action string          `json:"action,omitempty" jsonschema_description:"The label to run. Without it, nothing runs."`
	Values json.RawMessage `json:"values,omitempty" jsonschema_description:"By field key."`
	// Version keeps an agent's edit from being run, or overwritten, unseen.
	Version int `json:"version,omitempty" jsonschema_description:"Refuse if the board has changed since."`
	BoardSpec
}

// BoardRun is the result of run_board.
type BoardRun struct {
	URI     string          `json:"uri"`
	Version int             `json:"version"`
	OK      *bool           `json:"ok,omitempty" jsonschema_description:"Whether every step succeeded. Absent if nothing ran."`
	Steps   []boards.Result `json:"steps,omitempty"`
	Actions []string        `json:"actions,omitempty"`
	Notice  string          `json:"notice,omitempty"`
}

func runBoard() Tool {
	return define("run_board", Writes|Destroys|ReachesOut|Slow,
		"Run an action of a board: stored requests and commands, whose secrets keel fills in. Agents write boards, so read keel://boards/NAME first.",
		func(ctx context.Context, c Call, in RunBoardIn) (out BoardRun, err error) {
			var saved engine.SavedBoard
			if isNull(in.Spec) {
				saved, err = c.Engine.Board(ctx, in.Board, in.Version)
			} else if saved.Board, err = in.board(in.Board); err == nil {
				saved, err = c.Engine.PutBoard(ctx, c.By, saved.Board, in.Version)
			}
			if out = (BoardRun{URI: saved.Ref().URI(), Version: saved.Version}); err != nil || in.Action == "" {
				out.Actions = saved.Labels()
				return out, err
			}
			out.OK = new(bool)
			out.Steps, *out.OK, err = c.Engine.RunBoard(ctx, c.By, saved.Board, in.Action, texts(in.Values))
			if confined, why := c.Engine.ConfinementState(); !confined && slices.ContainsFunc(out.Steps, func(step boards.Result) bool { return step.Exit != nil }) {
				out.Notice = "Its commands were not confined: " + why
			}
			return out, err
		})
}

// texts gives each value of an object as a person would type it.
func texts(object json.RawMessage) map[string]string {
	var values map[string]json.RawMessage
	_ = json.Unmarshal(object, &values) // The schema has made it an object, or nothing.
	typed := map[string]string{}
	for key, value := range values {
		if text := string(value); !isNull(value) {
			_ = json.Unmarshal(value, &text) // What is no string stays JSON.
			typed[key] = text
		}
	}
	return typed
}

// PutBoardIn is the input of put_board.
type PutBoardIn struct {
	Board string `json:"board"`
	BoardSpec
	Version int `json:"version,omitempty" jsonschema_description:"To change a board: its version, from read_board."`
}

// ReadBoardIn is the input of read_board.
type ReadBoardIn struct {
	Board  string `json:"board,omitempty" jsonschema_description:"Default: list them."`
	Cursor string `json:"cursor,omitempty"`
}

// BoardPage is the result of read_board.
type BoardPage struct {
	Text   string `json:"text"`
	Cursor string `json:"cursor,omitempty"`
}

func boardTools() []Tool { return []Tool{putBoard(), readBoard()} }

func boardToolsFor(turn engine.Turn) []Tool {
	if turn.Session.Project.Name == "" || !turn.Writes() {
		return nil
	} else if names, _ := turn.Boards(context.Background()); len(names) > 0 { // A failing store ends the turn by other means.
		return boardTools()
	} else if turn.AskedForBoard(context.Background()) {
		return []Tool{putBoard()}
	}
	return nil
}

func putBoard() Tool {
	return define("put_board", Writes|Repeatable,
		"Only if asked for one: save a board, a form of requests and commands that the user runs. You cannot run it.",
		func(ctx context.Context, c Call, in PutBoardIn) (BoardRun, error) {
			if isNull(in.Spec) {
				return BoardRun{}, errors.New("spec is missing")
			}
			b, err := in.board(in.Board)
			if err != nil {
				return BoardRun{}, err
			}
			saved, err := c.Turn.PutBoard(ctx, b, in.Version)
			return BoardRun{URI: b.Ref().URI(), Version: saved.Version}, err
		})
}

func readBoard() Tool {
	return define("read_board", 0, "Read one of this project's boards, with its version.",
		func(ctx context.Context, c Call, in ReadBoardIn) (BoardPage, error) {
			names, err := c.Turn.Boards(ctx)
			if name := policy.Name(in.Board); err != nil || name == "" {
				return BoardPage{Text: policy.List(names, 100)}, err
			} else if !slices.Contains(names, name) {
				return BoardPage{}, fmt.Errorf("this project has no board %.80q: %s", name, spelling.Hint(name, names))
			}
			page, err := resources.Read(ctx, c.Engine, "keel://boards/"+policy.Name(in.Board), resources.Query{Cursor: in.Cursor})
			return BoardPage{page.Text, page.Cursor}, err
		})
}
