package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/ledger/briefing"
)

// hookTime is how long a prompt may be held up. It has room to index a large ledger once.
const hookTime = 3 * time.Second

// promptContextCommand exits with 0 whatever happens, since any other code would disturb or block the user's prompt.
func promptContextCommand() *cobra.Command {
	answer := action(func(ctx context.Context, a app, _ []string) error {
		var event struct{ Prompt, Cwd string }
		text, err := readText(io.LimitReader(os.Stdin, 8<<20))
		if err = errors.Join(err, json.Unmarshal(text, &event)); err != nil {
			return err
		}
		dir, err := filepath.Abs(cmp.Or(engine.NamedRepository(), event.Cwd))
		if err != nil {
			return err
		}
		checkout, err := a.Engine.Inspect(ctx, engine.Place{Project: dir})
		if err != nil {
			return err
		}
		l := checkout.Ledger()
		defer l.Close()
		var out struct {
			Hook struct {
				Event   string `json:"hookEventName"`
				Context string `json:"additionalContext"`
			} `json:"hookSpecificOutput"`
		}
		if out.Hook.Context, err = briefing.ForHook(ctx, l, event.Prompt); err != nil || out.Hook.Context == "" {
			return err
		}
		out.Hook.Event = "UserPromptSubmit"
		return json.NewEncoder(os.Stdout).Encode(out)
	})
	return &cobra.Command{
		Use: "prompt-context", Short: "Claude Code's UserPromptSubmit hook: add the records that a prompt is about",
		Example:            "  keel prompt-context < event.json",
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		Run: func(cmd *cobra.Command, args []string) {
			done := make(chan error, 1)
			go func() {
				defer func() { done <- fmt.Errorf("%v", recover()) }() // A panic would exit with 2, which blocks the prompt.
				done <- answer(cmd, args)
			}()
			select {
			case err := <-done:
				slog.Debug("prompt-context", "error", err)
			case <-time.After(hookTime):
			}
		},
	}
}
