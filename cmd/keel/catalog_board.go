package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine/catalog"
	files "keel/engine/extend/plain"
	"keel/policy/board"
	"keel/resources"
	"keel/tools"
)

func boardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "board [NAME]", Short: "List the boards, or show one", Args: cobra.MaximumNArgs(1),
		Example: "  keel board\n  keel board orders",
		RunE: stored(func(ctx context.Context, a app, args []string) error {
			if len(args) == 1 {
				return a.showBoard(ctx, args[0])
			}
			all, err := catalog.List[board.Board](ctx, a.Engine.Store.Reader)
			if err != nil {
				return err
			}
			return a.show(all, func() {
				for _, b := range all {
					fmt.Printf("%-24s %s\n", b.Name, strings.Join(b.Labels(), ", "))
				}
				if len(all) == 0 {
					fmt.Println("There are no boards. Ask an agent for one, or put one in boards/ and run `keel catalog apply`.")
				}
			})
		}),
	}
	var in tools.RunBoardIn
	run := &cobra.Command{
		Use: "run NAME ACTION [KEY=VALUE...]", Short: "Run an action of a board. Exit 2 if a step fails", Args: cobra.MinimumNArgs(2),
		Example: "  keel board run orders Create sku=A-17 count=2",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			values := map[string]string{}
			for _, arg := range args[2:] {
				key, value, ok := strings.Cut(arg, "=")
				if values[key] = value; !ok {
					return fmt.Errorf("%q is not KEY=VALUE: put an action's label in quotes if it has spaces", arg)
				}
			}
			in.Board, in.Action = args[0], args[1]
			in.Values, _ = json.Marshal(values) // They are plain data.
			out, err := tools.Invoke[tools.BoardRun](ctx, a.call, "run_board", in)
			if err != nil {
				return err
			}
			return a.conclude(out, when(out.OK == nil || !*out.OK, exitCode(2)), func() { printSteps(out) })
		}),
	}
	run.Flags().IntVar(&in.Version, "version", 0, "refuse if the board is no longer at this version")
	cmd.AddCommand(run)
	return cmd
}

func (a app) showBoard(ctx context.Context, name string) error {
	shown, err := resources.BoardOf(ctx, a.Engine, name)
	if err != nil {
		return err
	}
	_, text, err := files.Spell(shown.Spec)
	if err != nil {
		return err
	}
	return a.show(shown, func() {
		fmt.Printf("# Version %d, by %s\n", shown.Version, shown.By)
		for _, obstacle := range shown.Blocked {
			fmt.Println("#", obstacle)
		}
		fmt.Print(text)
	})
}

func printSteps(run tools.BoardRun) {
	if run.Notice != "" {
		fmt.Fprintln(os.Stderr, run.Notice)
	}
	for _, step := range run.Steps {
		if fmt.Print("> ", step.Did); step.Status != 0 {
			fmt.Print(" -> ", step.Status)
		}
		fmt.Println(strings.TrimRight("\n"+step.Output, "\n"))
		if step.Error != "" {
			fmt.Println("Failed:", step.Error)
		}
	}
}
