package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"keel/policy"
	"keel/tools"
)

func callCommand() *cobra.Command {
	return &cobra.Command{
		Use: "call TOOL [JSON]", Short: "Call a tool as an MCP client would, and print its result as JSON", Args: cobra.RangeArgs(1, 2),
		Example: "  keel call status\n  keel call open_session '{\"goal\": \"Add a --verbose flag\"}'\n  keel call put_guidance - < rule.json",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			call := tools.Call{Engine: a.Engine, By: policy.Supervisor, Client: &console{}}
			tool, err := tools.Find(call, args[0])
			if err != nil {
				return err
			}
			var arguments []byte
			if len(args) == 2 {
				arguments = []byte(args[1])
			}
			if string(arguments) == "-" {
				if arguments, err = readText(os.Stdin); err != nil {
					return err
				}
			}
			result, err := tool.Run(ctx, call, arguments)
			if err != nil {
				return err
			}
			if err := printJSON(result); err != nil {
				return err
			}
			return a.Engine.Drain(ctx)
		}),
	}
}
