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
	var report resources.Report
	if err := callDemo(ctx, session, "open_session", tools.OpenIn{Goal: demo.Goal, InProject: tools.InProject{Project: example.Repository}, Command: example.Agent}, &report); err != nil {
		return err
	}
	for id := report.Session; report.State == policy.Running; {
		if err := callDemo(ctx, session, "wait", tools.WaitIn{Session: id}, &report); err != nil {
			return err
		}
	}
	var thread struct {
		Data resources.List[resources.ThreadLine]
	}
	if err := callDemo(ctx, session, "read", tools.ReadIn{URI: "keel://sessions/" + report.Session + "/thread"}, &thread); err != nil {
		return err
	}
	for _, line := range thread.Data.Items {
		if line.Kind != policy.Acted && line.Kind != policy.Ended && line.Kind != policy.Claimed {
			say("%-9s %s\n", line.Kind, policy.Headline(line.Text, 130))
		}
	}
	if report.State == policy.Done {
		if err := callDemo(ctx, session, "deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: report.Session}}, &report); err != nil {
			return err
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

func callDemo(ctx context.Context, session *mcp.ClientSession, tool string, in, out any) error {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: in})
	if err != nil {
		return err
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return errors.New(text)
	}
	return json.Unmarshal([]byte(text), out)
}
