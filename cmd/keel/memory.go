package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/ledger"
	"keel/policy/record"
)

// memoryCommands work on a checkout's ledger. They give what the memory tools do, but whole and not in pages.
func memoryCommands() []*cobra.Command {
	commands := inProject(
		decideCommand(), supersedeCommand(), decisionCommand(), whyCommand(), contextCommand(), sqlCommand(), chartCommand(),
		validateCommand(), curateCommand(), ingestCommand(), ciCommand(), mineCommand(),
	)
	return append(commands, promptContextCommand())
}

// memory is what a command on the ledger works with.
type memory struct {
	app
	*ledger.Ledger
	checkout engine.Inspection
}

func onLedger(body func(ctx context.Context, m memory, args []string) error) func(*cobra.Command, []string) error {
	return inspection(func(ctx context.Context, a app, checkout engine.Inspection, args []string) error {
		l := checkout.Ledger()
		defer l.Close()
		return body(ctx, memory{a, l, checkout}, args)
	})
}

// writable refuses a write where the settings would refuse the tool, and has the known secrets kept out of it.
func (m memory) writable(ctx context.Context) error {
	if m.Engine.Config.ReadOnly {
		return errors.New("keel is read-only: unset read_only to write to the ledger")
	}
	_ = m.Engine.Conceal(ctx) // A secret that cannot be read is not known either.
	return nil
}

func (m memory) add(ctx context.Context, r record.Record) error {
	if err := m.writable(ctx); err != nil {
		return err
	}
	for i, file := range r.Files {
		r.Files[i] = m.locate(strings.TrimSpace(file))
	}
	r, err := m.Add(ctx, r)
	if err != nil {
		return err
	}
	warn(m.Absent(r))
	return m.show(r, func() {
		if say(os.Stdout, "Created %s in %s", r.ID, r.In); r.Supersedes != "" {
			say(os.Stdout, "It supersedes %s", r.Supersedes)
		}
	})
}

// recording is a command that adds a record. Its argument, if any, is the record that it supersedes.
func recording(cmd *cobra.Command, required ...string) *cobra.Command {
	var r record.Record
	var agent bool
	flags := cmd.Flags()
	flags.StringVarP((*string)(&r.Type), "type", "t", "", "product, process, constraint or learning")
	flags.StringVar(&r.Problem, "problem", "", "what had to be decided")
	flags.StringVar(&r.Choice, "choice", "", "what was decided")
	flags.StringVar(&r.Rationale, "rationale", "", "why")
	flags.StringArrayVar(&r.Alternatives, "alternative", nil, "an option that was turned down (repeats)")
	flags.StringSliceVar(&r.Files, "files", nil, "the files, folders and globs that it covers")
	flags.StringSliceVar(&r.Symbols, "symbols", nil, "the symbols that it covers")
	flags.StringSliceVar(&r.Refs, "refs", nil, "tickets, links and commits")
	flags.StringVar(&r.Supersedes, "supersedes", "", "the `id` of the record that it replaces")
	flags.StringVar(&r.DecidedBy.Identifier, "author", "", "who decided")
	flags.BoolVar(&agent, "agent", false, "an agent decided, not a person")
	for _, name := range required {
		_ = cmd.MarkFlagRequired(name) // The flag exists.
	}
	cmd.RunE = onLedger(func(ctx context.Context, m memory, args []string) error {
		r.Supersedes, r.DecidedBy.Role = cmp.Or(cmp.Or(args...), r.Supersedes), when(agent, record.Agent)
		return m.add(ctx, r)
	})
	return cmd
}

func decideCommand() *cobra.Command {
	return recording(&cobra.Command{
		Use: "decide", Short: "Record a decision in the ledger", Args: cobra.NoArgs,
		Example: `  keel decide -t constraint --problem "Floats lose cents" --choice "Money is whole cents" --files src/billing`,
	}, "type", "problem", "choice")
}

func supersedeCommand() *cobra.Command {
	return recording(&cobra.Command{
		Use: "supersede ID", Short: "Replace a record, keeping its type, problem, files and refs unless they are given", Args: cobra.ExactArgs(1),
		Example: "  keel supersede 3f9a --choice \"Money is a decimal type\"",
	}, "choice")
}

func decisionCommand() *cobra.Command {
	r, alternatives := record.Record{Origin: record.Human}, ""
	add := &cobra.Command{
		Use: "add", Short: "Record a decision by its summary", Args: cobra.NoArgs,
		Example: "  keel decision add --summary \"Retry only idempotent calls\" --file src/http",
		RunE: onLedger(func(ctx context.Context, m memory, _ []string) error {
			for option := range strings.SplitSeq(alternatives, ";") {
				if option = strings.TrimSpace(option); option != "" {
					r.Alternatives = append(r.Alternatives, option)
				}
			}
			return m.add(ctx, r)
		}),
	}
	add.Flags().StringVar(&r.Choice, "summary", "", "what was decided")
	add.Flags().StringArrayVar(&r.Files, "file", nil, "a file, folder or glob that it covers (repeats)")
	add.Flags().StringVar(&r.Rationale, "rationale", "", "why")
	add.Flags().StringVar(&alternatives, "alternatives", "", `the options that were turned down, as "a; b"`)
	add.Flags().StringVar(&r.Confidence, "confidence", "high", "high, medium or low")
	add.Flags().StringVar(&r.DecidedBy.Identifier, "author", "", "who decided")
	_ = add.MarkFlagRequired("summary") // The flag exists.
	cmd := &cobra.Command{
		Use: "decision", Short: "Add or reject a record",
		Example: "  keel decision add --summary \"Money is whole cents\"\n  keel decision reject 3f9a",
		RunE: func(*cobra.Command, []string) error {
			return errors.New("use `keel decision add` or `keel decision reject ID`")
		},
	}
	cmd.AddCommand(add, &cobra.Command{
		Use: "reject ID", Short: "Mark a record as wrong. It stays in the ledger, and is never mined again", Args: cobra.ExactArgs(1),
		Example: "  keel decision reject 3f9a",
		RunE: onLedger(func(ctx context.Context, m memory, args []string) error {
			if err := m.writable(ctx); err != nil {
				return err
			}
			r, err := m.Reject(ctx, args[0])
			if err != nil {
				return err
			}
			return m.show(r, func() { say(os.Stdout, "%s is %s", r.ID, r.Status) })
		}),
	})
	return cmd
}
