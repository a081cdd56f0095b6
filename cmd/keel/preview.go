package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	webapp "keel/engine/app"
	"keel/tools"
)

func previewCommand() *cobra.Command {
	var in tools.PreviewIn
	var request webapp.Request
	var keep bool
	cmd := &cobra.Command{
		Use: "preview", Short: "Build this web app, load it in a browser, and say what is wrong", Args: cobra.NoArgs,
		Long: "Build this web app, load it in a browser, take the steps in order, and say what is wrong.\n" +
			"The same words are a check for a session, a project or a plan. Exit 0 if it runs clean, 2 if not, 1 on an error.",
		Example: "  keel preview --keep\n  keel preview --type 'New todo=Milk' --click Add --expect Milk",
		RunE: action(func(ctx context.Context, a app, _ []string) (err error) {
			if in.Visit = tools.VisitOf(request); in.Session == "" {
				if in.Project, err = here(in.Project, false); err != nil {
					return err
				}
			}
			result, err := tools.Invoke[webapp.Result](ctx, a.call, "preview", in)
			if err != nil {
				return err
			} else if !keep {
				result.URL = "" // It ends with this command.
			}
			if err := a.show(result, func() { printPreview(result) }); err != nil {
				return err
			} else if result.URL != "" {
				fmt.Fprintf(os.Stderr, "It is served at %s until Ctrl-C, or until it has been idle for %s.\n", result.URL, a.Engine.Config.Preview.Idle)
				a.Engine.AwaitPreviews(ctx)
			}
			if !result.Clean {
				return exitCode(2)
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	request.Flags(flags)
	flags.BoolVar(&keep, "keep", false, "go on serving it, for your own browser")
	flags.StringVar(&in.Project, "project", "", "a project's name or a folder (default: this one)")
	flags.StringVar(&in.Session, "session", "", "show this session's work")
	return cmd
}

func printPreview(r webapp.Result) {
	if fmt.Print(r); r.Clean {
		fmt.Println("The app runs clean.")
	}
	if r.Screenshot != "" {
		fmt.Println("Screenshot:", r.Screenshot)
	}
}
