package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/catalog"
	"keel/policy"
	"keel/tools"
)

func packageCommand() *cobra.Command {
	var in tools.ImportIn
	export := &cobra.Command{
		Use: "export ITEM [FILE]", Short: "Write an item to a zip, with all that it needs and no secret", Args: cobra.RangeArgs(1, 2),
		Example: "  keel package export agents/ada\n  keel package export guidance/sql sql.zip",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			path, err := filepath.Abs(append(args, ".")[1])
			if err != nil {
				return err
			}
			out, err := tools.Invoke[tools.PackageOut](ctx, a.call, "export_package", tools.ExportIn{URI: "keel://" + strings.TrimPrefix(args[0], "keel://"), Path: path})
			if err != nil {
				return err
			}
			return a.show(out, func() { printPackage(out) })
		}),
	}
	review := &cobra.Command{
		Use: "review FILE", Short: "Say what a package would do, and install nothing", Args: cobra.ExactArgs(1),
		Example: "  keel package review sql.zip",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			out, err := a.reviewPackage(ctx, args[0])
			if err != nil {
				return err
			}
			return a.show(out, func() { printPackage(out) })
		}),
	}
	install := &cobra.Command{
		Use: "install FILE", Short: "Install a package: on a terminal after its review, or else by the review's --hash", Args: cobra.ExactArgs(1),
		Example: "  keel package install sql.zip\n  keel package install sql.zip --clashes keep",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			out, err := a.reviewPackage(ctx, args[0])
			if err != nil {
				return err
			}
			if in.Path = out.Path; in.Hash == "" && (a.call.By != policy.Person || a.json()) {
				return errors.New("nothing was installed: run `keel package review`, and pass its --hash")
			} else if in.Hash == "" {
				if printPackage(out); len(out.Clashes) > 0 && in.Clashes == "" {
					in.Clashes = a.choose(ctx, "Replace the items that clash, or keep yours?", catalog.Replace, catalog.Keep)
				}
				if in.Hash, in.Acknowledge = out.Hash, true; a.choose(ctx, fmt.Sprintf("Install it, with %d findings of high severity?", out.High), "yes", "no") != "yes" {
					return errors.New("nothing was installed")
				}
			}
			if out, err = tools.Invoke[tools.PackageOut](ctx, a.call, "import_package", in); err != nil {
				return err
			}
			return a.show(out, func() { fmt.Println(strings.TrimSpace("Installed. " + out.Next)) })
		}),
	}
	install.Flags().StringVar(&in.Hash, "hash", "", "the hash that the review gave")
	install.Flags().StringVar(&in.Clashes, "clashes", "", "replace or keep the items of the same names")
	install.Flags().BoolVar(&in.Acknowledge, "acknowledge", false, "accept the findings of high severity")
	cmd := &cobra.Command{
		Use: "package", Short: "Share an agent, a workflow or a skill as a zip",
		Example: "  keel package export agents/ada ada.zip\n  keel package install ada.zip",
	}
	cmd.AddCommand(export, review, install)
	return cmd
}

// reviewPackage gives the whole review, where the tool gives a page.
func (a app) reviewPackage(ctx context.Context, file string) (tools.PackageOut, error) {
	path, err := filepath.Abs(file)
	if err := cmp.Or(err, a.Engine.Ready(ctx)); err != nil {
		return tools.PackageOut{}, err
	}
	return engine.Discreetly(ctx, a.Engine, func() (tools.PackageOut, error) {
		r, err := a.Engine.ReviewPackage(ctx, path)
		return tools.WholeReview(path, r), err
	})
}

func printPackage(p tools.PackageOut) {
	fmt.Printf("%s\nhash %s\n", p.Path, p.Hash)
	for _, list := range []struct {
		label string
		lines []string
	}{{"holds", p.Items}, {"clash", p.Clashes}, {"needs the secret", p.Secrets}, {"note", p.Notes}} {
		for _, line := range list.lines {
			fmt.Printf("%s: %s\n", list.label, policy.Visible(line))
		}
	}
	for _, f := range p.Findings.Items {
		fmt.Println(f)
	}
	if more := int(p.Findings.Total) - len(p.Findings.Items); more > 0 {
		fmt.Printf("`keel package review` shows %d more findings.\n", more)
	}
}
