package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"keel/cmd/keel/demo"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "See the main job on an example repository, with a scripted agent and no account", Args: cobra.NoArgs,
		Example: "  keel demo",
		// The demo has a home of its own, and must work whatever the user's settings are.
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "keel-demo-")
			if err != nil {
				return err
			}
			return runDemo(cmd.Context(), app{cmd: cmd}, dir)
		},
	}
}

func runDemo(ctx context.Context, a app, dir string) error {
	example, err := demo.Create(ctx, dir)
	if err != nil {
		return err
	}
	say := func(format string, args ...any) {
		if !a.json() {
			fmt.Printf(format, args...)
		}
	}
	say("The agent here is a SCRIPT, not a model, and its first attempt is wrong on purpose.\nThe MCP server, git and the Go tests are real.\n\n")

	session, stop, err := demo.Connect(ctx, filepath.Join(dir, "home"))
	if err != nil {
		return err
	}
	defer stop()
	job := tools.OpenIn{Goal: demo.Goal, InProject: tools.InProject{Project: example.Repository}, Command: example.Agent}
	report, err := callDemo[resources.Report](ctx, session, "open_session", job)
	for err == nil && report.State == policy.Running {
		report, err = callDemo[resources.Report](ctx, session, "wait", tools.WaitIn{Session: report.Session})
	}
	if err == nil && report.State == policy.Done {
		report, err = callDemo[resources.Report](ctx, session, "deliver", tools.OfSession{Session: report.Session})
	}
	if err != nil {
		return err
	}
	type page struct {
		Data resources.List[resources.ThreadLine]
	}
	thread, err := callDemo[page](ctx, session, "read", tools.ReadIn{URI: "keel://sessions/" + report.Session + "/thread"})
	if err != nil {
		return err
	}
	for _, line := range thread.Data.Items {
		if line.Kind != policy.Acted && line.Kind != policy.Ended && line.Kind != policy.Claimed {
			say("%-9s %s\n", line.Kind, policy.Headline(line.Text, 130))
		}
	}
	say("\n")
	if err := a.show(report, func() { printReport(report) }); err != nil {
		return err
	}
	if report.State != policy.Done {
		return exitCode(2)
	}
	say("\nSee the branch: git -C %s log -p main..%s\n", example.Repository, report.Branch)
	return nil
}

func callDemo[Out any](ctx context.Context, session *mcp.ClientSession, tool string, in any) (out Out, err error) {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: in})
	if err != nil {
		return out, err
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return out, errors.New(text)
	}
	err = json.Unmarshal([]byte(text), &out)
	return out, err
}
