package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"keel/engine/ledger"
	"keel/engine/ledger/briefing"
	"keel/engine/ledger/history"
	"keel/engine/ledger/rank"
	"keel/policy"
	"keel/policy/record"
	"keel/resources"
)

func whyCommand() *cobra.Command {
	var q ledger.Question
	cmd := &cobra.Command{
		Use: "why [ID | PATH | REF | QUESTION]", Short: "Show the recorded decisions on a file, a ref or a question, or one by its id",
		Example: "  keel why src/billing/total.ts\n  keel why 3f9a\n  keel why do we keep money in cents",
		RunE: onLedger(func(ctx context.Context, m memory, args []string) (err error) {
			if len(args) > 0 {
				if q, err = m.Interpret(ctx, q, m.locate(strings.Join(args, " "))); err != nil {
					return err
				}
			}
			a, err := m.Why(ctx, q)
			if err != nil {
				return err
			} else if m.json() && q.ID != "" {
				return printJSON(a.Records[0])
			}
			return m.show(a, func() {
				for _, r := range a.Records {
					say(os.Stdout, "%s\n", tellRecord(r))
				}
				if len(a.Records) == 0 {
					fmt.Println("No record matches.")
				}
				warn(a.Notes)
			})
		}),
	}
	cmd.Flags().StringVar(&q.Ref, "ref", "", "a ticket, symbol, session or #PR")
	cmd.Flags().IntVar(&q.Limit, "limit", 10, "how many records to show")
	return cmd
}

func tellRecord(r record.Record) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s  %s, %s, %.10s, by %s", r.ID, r.Type, r.Status, r.CreatedAt, strings.TrimSpace(r.DecidedBy.Role+" "+r.DecidedBy.Identifier))
	for _, part := range [][2]string{
		{"problem", r.Problem}, {"choice", r.Choice}, {"rationale", r.Rationale}, {"not chosen", strings.Join(r.Alternatives, "; ")}, {"tradeoffs", strings.Join(r.Tradeoffs, "; ")},
		{"files", strings.Join(r.Files, ", ")}, {"symbols", strings.Join(r.Symbols, ", ")}, {"refs", strings.Join(r.Refs, ", ")},
		{"supersedes", r.Supersedes}, {"replaced by", r.SupersededBy}, {"origin", r.Origin}, {"receipt", r.Receipt.String()},
	} {
		if part[1] != "" {
			fmt.Fprintf(&text, "\n  %-11s  %s", part[0], strings.ReplaceAll(part[1], "\n", "\n"+strings.Repeat(" ", 15)))
		}
	}
	return text.String()
}

func recordLine(r record.Record) string {
	return fmt.Sprintf("%s  %-10s  %s", r.ID, r.Type, policy.Headline(r.Choice, 200))
}

func contextCommand() *cobra.Command {
	var req briefing.Request
	cmd := &cobra.Command{
		Use: "context [PATH | SYMBOL | TASK]...", Short: "Show the files, tests, records, owners and risks for a task or for some files",
		Example: "  keel context src/billing/total.ts\n  keel context \"Round the invoice's total once\"",
		RunE: onLedger(func(ctx context.Context, m memory, args []string) error {
			var words []string
			for _, arg := range args {
				if path, err := m.Path(m.locate(arg)); err == nil && m.Has(path) && (len(args) == 1 || strings.ContainsAny(arg, "./")) ||
					!strings.Contains(arg, " ") && strings.ContainsAny(arg, "/*") {
					req.Files = append(req.Files, m.locate(arg))
				} else {
					words = append(words, arg)
				}
			}
			if req.Task = strings.Join(words, " "); len(args) == 1 && req.Ref == "" && !strings.Contains(req.Task, " ") {
				req.Ref = req.Task
			}
			c, err := m.checkout.Context(ctx, m.Ledger, req)
			if err != nil {
				return err
			}
			return m.show(c, func() {
				fmt.Printf("%d records, blast radius %d\n", len(c.Decisions), c.BlastRadius.Count)
				printList("files", c.Candidates, func(f rank.Candidate) string { return f.Path + "  (" + f.Why + ")" })
				printList("decisions", c.Decisions, func(r record.Record) string { return strings.ReplaceAll(tellRecord(r), "\n", "\n  ") })
				printList("other constraints", c.Constraints, recordLine)
				printList("risks", c.Risks, plain)
				printList("tests", c.Tests, plain)
				printList("dependents", c.BlastRadius.Files, plain)
				printList("owners", c.Owners, func(r history.Reviewer) string {
					return fmt.Sprintf("%s  %.0f%%%s", r.Name, 100*r.Share, when(r.CodeOwner, "  (CODEOWNERS)"))
				})
				if len(c.Omitted) > 0 {
					say(os.Stderr, "\n--tokens has cut short: %s", strings.Join(c.Omitted, ", "))
				}
			})
		}),
	}
	cmd.Flags().StringVar(&req.Ref, "ref", "", "a ticket, symbol, session or #PR")
	cmd.Flags().IntVar(&req.TopN, "top", 10, "how many files to name")
	cmd.Flags().IntVar(&req.Tokens, "tokens", 4000, "the answer's budget")
	return cmd
}

// surveying is the action of a command that reads the whole ledger, and so tells of the lines that it could not.
func surveying(body func(ctx context.Context, m memory, args []string) error) func(*cobra.Command, []string) error {
	return onLedger(func(ctx context.Context, m memory, args []string) error {
		notes, err := m.Warnings(ctx)
		if warn(notes); err != nil {
			return err
		}
		return body(ctx, m, args)
	})
}

func sqlCommand() *cobra.Command {
	return &cobra.Command{
		Use: "sql QUERY", Short: "Run a SELECT on the ledger", Args: cobra.ExactArgs(1),
		Example: `  keel sql "SELECT id, choice FROM decisions WHERE type = 'constraint' AND status = 'active'"`,
		RunE: surveying(func(ctx context.Context, m memory, args []string) error {
			t, err := m.Query(ctx, args[0])
			if err != nil {
				return err
			}
			return m.show(t.Objects(), func() {
				out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
				defer out.Flush()
				fmt.Fprintln(out, policy.Visible(strings.Join(t.Columns, "\t")))
				for _, row := range t.Rows {
					cells := make([]string, len(row))
					for i, value := range row {
						if value != nil {
							cells[i] = strings.Join(strings.Fields(policy.Visible(fmt.Sprint(value))), " ")
						}
					}
					fmt.Fprintln(out, strings.Join(cells, "\t"))
				}
			})
		}),
	}
}

func chartCommand() *cobra.Command {
	var files bool
	cmd := &cobra.Command{
		Use: "graph", Short: "Draw the ledger as a Mermaid chart", Args: cobra.NoArgs,
		Example: "  keel graph --files > decisions.mmd",
		RunE: surveying(func(ctx context.Context, m memory, _ []string) error {
			records, err := m.All(ctx)
			if err != nil {
				return err
			}
			chart := struct {
				Mermaid string `json:"mermaid"`
			}{resources.LedgerChart(records, files)}
			return m.show(chart, func() { fmt.Print(chart.Mermaid) })
		}),
	}
	cmd.Flags().BoolVar(&files, "files", false, "draw each record's files too")
	return cmd
}

func validateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "validate", Short: "List the ledger's bad lines, and the files of active records that are gone; exit 1 if there is any", Args: cobra.NoArgs,
		Example: "  keel validate",
		RunE: onLedger(func(ctx context.Context, m memory, _ []string) error {
			issues, err := m.Validate(ctx)
			if err != nil {
				return err
			}
			return m.conclude(issues, when(len(issues) > 0, exitCode(1)), func() {
				fmt.Printf("%d issues\n", len(issues))
				printList("issues", issues, func(i ledger.Issue) string {
					return fmt.Sprintf("%s %s: %s", i.ID, strings.TrimSuffix(fmt.Sprint(i.File, ":", i.Line), ":0"), i.Issue)
				})
			})

		}),
	}
}

func curateCommand() *cobra.Command {
	var filter ledger.Filter
	cmd := &cobra.Command{
		Use: "curate", Short: "List active records to review, the oldest first", Args: cobra.NoArgs,
		Example: "  keel curate --older-than 180 -t constraint",
		RunE: surveying(func(ctx context.Context, m memory, _ []string) error {
			picked, err := m.Curate(ctx, filter)
			if err != nil {
				return err
			}
			return m.show(picked, func() {
				fmt.Printf("%d records. Replace one with `keel supersede`, or end it with `keel decision reject`.\n", len(picked))
				printList("records", picked, func(a ledger.Aged) string { return fmt.Sprintf("%s  (%d days)", recordLine(a.Decision), a.Age) })
			})
		}),
	}
	cmd.Flags().IntVar(&filter.OlderThanDays, "older-than", 0, "only those of at least this many `days`")
	cmd.Flags().StringVarP((*string)(&filter.Type), "type", "t", "", "only this type")
	cmd.Flags().StringVarP(&filter.FilePattern, "file-pattern", "f", "", "only those with a file that fits this glob, or holds this text")
	return cmd
}
