package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keel/cmd/keel/terminal"
	"keel/config"
	"keel/config/progress"
	"keel/config/scrub"
	"keel/engine"
	"keel/server"
	"keel/tools"
)

// app is the process that a command runs in.
type app struct {
	*server.Server
	cmd *cobra.Command
	// call is how the command calls tools.
	call   tools.Call
	screen *terminal.Screen
}

// action turns a command's body into what cobra runs.
func action(body func(ctx context.Context, a app, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		console := newConsole(app{cmd: cmd}.json())
		level, _ := cfg.Level() // Load has checked it.
		slog.SetDefault(slog.New(slog.NewTextHandler(scrub.Records{To: console.screen}, &slog.HandlerOptions{Level: level})))
		s, err := server.New(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		slog.SetDefault(slog.New(s.Engine.LogFailures(slog.Default().Handler())))
		a := app{Server: s, cmd: cmd, screen: console.screen}
		a.call = tools.Call{Engine: s.Engine, By: console.actor(), Client: console}

		ctx, cancel := context.WithCancel(cmd.Context())
		if _, passive := cmd.Annotations[startsNoWork]; !passive {
			go s.Engine.Watch(ctx)
			err = a.applyCatalog(ctx)
		}
		if err == nil {
			err = body(progress.With(ctx, a.screen.Step), a, args)
		}
		a.screen.Pause() // For good: a job that is being stopped may have a step open.
		cancel()
		if closeErr := s.Close(); closeErr != nil {
			slog.Error("shut down", "error", closeErr)
		}
		return err
	}
}

// stored is an action that needs the store.
func stored(body func(ctx context.Context, a app, args []string) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, a app, args []string) error {
		if err := a.Engine.Ready(ctx); err != nil {
			return err
		}
		return body(ctx, a, args)
	})
}

// startsNoWork marks a command that must not start a worker for the jobs that it finds waiting, nor fill the catalog.
const startsNoWork = "starts no work"

// inspection is the action of a command that works on one checkout.
func inspection(body func(ctx context.Context, a app, checkout engine.Inspection, args []string) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, a app, args []string) error {
		checkout, err := a.inspect(ctx)
		if err != nil {
			return err
		}
		return body(ctx, a, checkout, args)
	})
}

func (a app) inspect(ctx context.Context) (engine.Inspection, error) {
	place, err := a.place()
	if err != nil {
		return engine.Inspection{}, err
	}
	return a.Engine.Inspect(ctx, place)
}

func (a app) place() (place engine.Place, err error) {
	project, _ := a.cmd.Flags().GetString("project")
	place.Project, err = here(project, false)
	return place, err
}

// here makes a command mean the repository that it is run in, and never some other project.
func here(project string, optional bool) (string, error) {
	if project == "" && optional || project != "" && !strings.ContainsAny(project, "/.") {
		return project, nil
	}
	return filepath.Abs(cmp.Or(project, engine.NamedRepository()))
}

// locate makes a path absolute if it is found from the folder that the command works in.
// Any other is left as typed, and so counts from the repository's root.
func (a app) locate(typed string) string {
	place, _ := a.place()
	dir, err := filepath.EvalSymlinks(place.Project)
	if _, missing := os.Lstat(filepath.Join(dir, typed)); err != nil || missing != nil || !filepath.IsAbs(dir) || filepath.IsAbs(typed) {
		return typed
	}
	return filepath.Join(dir, typed)
}

// inProject gives commands the flag that [app.place] reads.
func inProject(commands ...*cobra.Command) []*cobra.Command {
	for _, cmd := range commands {
		cmd.PersistentFlags().String("project", "", "a project's name or a repository's path (default: KEEL_REPO, or this one)")
	}
	return commands
}
