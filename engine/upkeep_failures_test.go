package engine

import (
	"context"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"

	"keel/config"
	"keel/config/scrub"
	"keel/store"
	"keel/store/storetest"
)

func TestPanicsAndLoggedErrorsReachTheFailureLog(t *testing.T) {
	cfg, ctx := config.Config{Home: t.TempDir(), DatabaseURL: storetest.URL(t)}, t.Context()
	e := New(cfg, nil, nil)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(e.LogFailures(slog.NewTextHandler(io.Discard, nil))))
	scrub.Hide("CANARY", "canary-0123456789")
	if err := e.Ready(ctx); err != nil {
		t.Fatal(err)
	}

	// Both happen inside a transaction, which the log must not wait for.
	panics := func() (err error) {
		defer Recover("a tool", &err)
		return e.Store.Update(ctx, func(store.Tx) error {
			slog.Error("write", "error", "refused canary-0123456789")
			slog.Error("shut down", "error", context.Canceled)
			panic("boom")
		})
	}
	for range 2 {
		if err := panics(); err == nil || !strings.Contains(err.Error(), "keel://failures") {
			t.Errorf("the caller got %v", err)
		}
	}
	if err := os.WriteFile(e.path("crash.log"), []byte("fatal error: out of luck\n\ngoroutine 1"), 0o600); err != nil || e.catchCrashes() != nil || e.Close() != nil {
		t.Fatal(err)
	}

	e = New(cfg, nil, nil)
	defer e.Close()
	if err := e.Ready(ctx); err != nil {
		t.Fatal(err)
	}
	failures, err := e.Store.Failures(ctx)
	if err != nil || len(failures) != 3 {
		t.Fatalf("the log holds %d failures (%v)", len(failures), err)
	}
	for _, listed := range failures {
		f, _ := e.Store.Failure(ctx, listed.ID)
		here := f.Times == 2 && strings.Contains(string(f.Stack), "failures_test.go")
		if !map[string]bool{
			"panic: boom":                                here && f.Origin == "a tool",
			"write; error: refused [secret CANARY]":      here && strings.Contains(f.Origin, t.Name()),
			"a worker crashed: fatal error: out of luck": strings.Contains(string(f.Stack), "goroutine 1"),
		}[string(f.Message)] {
			t.Errorf("%s, %d times: %s\n%s", f.Origin, f.Times, f.Message, f.Stack)
		}
	}
}
