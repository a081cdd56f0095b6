// Command keel is an MCP server that has coding agents do a job, and proves the result.
//
// This package holds flags, terminal output and exit codes. Each command calls the
// same tools that an MCP client does.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/server/telemetry"
	"keel/turn/process"
)

func main() {
	process.Init()
	// A hang-up is left alone: closing the terminal cancels no session, and nohup works.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends keel at once.
	err := root().ExecuteContext(telemetry.Continue(ctx, os.Getenv("TRACEPARENT"), os.Getenv("TRACESTATE")))
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	} else if err != nil {
		complain(err)
		os.Exit(1)
	}
}

func root() *cobra.Command {
	serve := withCatalog(serveCommand())
	cmd := &cobra.Command{
		Use:   "keel",
		Short: "Hand a coding job to an agent, and get back a proven branch",
		Long: "keel has your own agent CLI do a coding job in a git worktree, runs the project's checks itself,\n" +
			"and returns a branch with proof and cost. With no command and no terminal, it serves MCP on stdio.",
		Example:       "  keel demo\n  keel run \"Fix the off-by-one in the pager\"\n  keel init",
		Version:       engine.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if isTerminal(os.Stdin) && !cmd.Flags().Changed("http") {
				return cmd.Help()
			}
			return serve.RunE(cmd, args)
		},
	}
	cmd.Flags().AddFlagSet(serve.Flags())
	flags := cmd.PersistentFlags()
	flags.String("home", "", "the folder for keel's state (KEEL_HOME)")
	flags.String("config", "", "the settings file (default config.yaml in keel's home)")
	flags.String("log-level", "", "debug, info, warn or error; the log goes to stderr")
	flags.Bool("ephemeral", false, "run jobs inside this process (the default when CI is set)")
	flags.Bool("json", false, "print the result as JSON")
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		cmd.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, c := range commands {
			c.GroupID = title
		}
		cmd.AddCommand(commands...)
	}
	group("Start here", demoCommand(), initCommand())
	group("Hand over a job", withCatalog(runCommand()), statusCommand(), mapCommand(), answerCommand(), unifyCommand())
	group("Check a change", append(codeCommands(), previewCommand())...)
	group("Work from a plan", append(planCommands(), roadmapCommand())...)
	group("Remember why", memoryCommands()...)
	group("Equip the agents", catalogCommand(), packageCommand(), secretCommand(), boardCommand())
	group("Serve", append([]*cobra.Command{serve, callCommand(), workerCommand()}, sharedCommands()...)...)
	group("Upkeep", append(upkeepCommands(), versionCommand())...)
	cmd.SetHelpCommandGroupID("Start here")
	cmd.SetCompletionCommandGroupID("Start here")
	cmd.PersistentPreRun = func(called *cobra.Command, _ []string) {
		if called.Name() == cobra.ShellCompRequestCmd {
			addCompletions(cmd)
		}
	}
	return cmd
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print keel's version", Args: cobra.NoArgs,
		Example: "  keel version --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			version := struct {
				Version string `json:"version"`
			}{engine.Version()}
			return app{cmd: cmd}.show(version, func() { fmt.Println("keel", version.Version) })
		},
	}
}
