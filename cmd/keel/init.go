package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keel/server/clients"
)

func initCommand() *cobra.Command {
	var options clients.Options
	var plan, noHooks bool
	cmd := &cobra.Command{
		Use: "init [DIR]", Short: "Register keel with the MCP clients on this machine", Args: cobra.MaximumNArgs(1),
		Long: "Register keel with the MCP clients that are installed, keeping all that their files hold.\n" +
			"With DIR, it writes that project's files instead of your own.",
		Example: "  keel init\n  keel init --client codex --dry-run\n  keel init .\n  keel init --plan",
		RunE: action(func(ctx context.Context, a app, args []string) (err error) {
			if plan {
				return a.initPlan(ctx, options, args)
			}
			options.Env, options.ServerEnv, options.PromptHook = os.Environ(), map[string]string{}, !noHooks
			if options.Home, err = os.UserHomeDir(); err != nil {
				return err
			}
			if len(args) == 1 {
				if options.ProjectDir, err = filepath.Abs(args[0]); err != nil {
					return err
				}
			} else if os.Getenv("KEEL_HOME") != "" || os.Getenv("XDG_STATE_HOME") != "" || a.cmd.Flags().Changed("home") {
				// A desktop client does not have the shell's environment, and has to find the same store.
				options.ServerEnv["KEEL_HOME"] = a.Engine.Config.Home
			}
			if options.Command == "" {
				if options.Command, err = lastingPath(); err != nil {
					return err
				}
			}
			return a.showFiles(clients.Register(options))
		}),
	}
	cmd.Flags().StringSliceVar(&options.Only, "client", nil, "only these, installed or not: "+strings.Join(clients.Names(), ", "))
	cmd.Flags().StringVar(&options.Name, "name", "keel", "what the clients call the server")
	cmd.Flags().StringVar(&options.Command, "command", "", "the path of keel to register (default: this binary)")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would change, and write nothing")
	cmd.Flags().BoolVar(&plan, "plan", false, "instead, give this repository the rules and hooks for working from a PLAN.md")
	cmd.Flags().BoolVar(&noHooks, "no-hooks", false, "leave out Claude Code's hook, which adds recorded decisions to prompts")
	cmd.Flags().Bool("no-claude-md", false, "accepted for TensorGreed/keel's scripts: init leaves CLAUDE.md alone in any case")
	cmd.MarkFlagsMutuallyExclusive("plan", "client")
	return cmd
}

func (a app) showFiles(results []clients.Result, err error) error {
	return errors.Join(err, a.show(results, func() {
		for _, r := range results {
			fmt.Printf("%-15s %-10s %s\n", r.Client, r.Status, strings.TrimSpace(r.File+" "+r.Detail))
		}
	}))
}

// lastingPath is this binary's path, unless that is one that `go run` will delete.
func lastingPath() (string, error) {
	path, err := os.Executable()
	if strings.Contains(path, string(filepath.Separator)+"go-build") {
		return "", errors.New("this keel is a temporary build: run `go install ./cmd/keel`, and then `keel init`")
	}
	return path, err
}
