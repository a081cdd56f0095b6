package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"keel/policy"
	"keel/resources"
	"keel/store"
	"keel/tools"
)

// candidates lists what may be typed after args, each maybe with a tab and a description.
type candidates func(ctx context.Context, a app, args []string) ([]string, error)

// addCompletions has the shell complete arguments by their names in a command's usage, and flags by theirs.
func addCompletions(cmd *cobra.Command) {
	arguments := map[string]candidates{"SESSION": sessionIDs, "DECISION": decisionIDs, "ANSWER": decisionOptions, "TOOL": toolNames, "GOAL": oneOf[string](), "JSON": oneOf[string]()}
	flags := map[string]candidates{
		"session": sessionIDs, "project": named("project"), "workflow": named("workflow"), "toolsets": toolsetNames, "agent": named("agent"),
		"provider": oneOf(policy.Providers()...), "priority": oneOf("high", "normal", "low"),
		"state": oneOf("running", "waiting", "done", "unproven", "failed", "cancelled"), "log-level": oneOf("debug", "info", "warn", "error"),
	}
	var add func(cmd *cobra.Command)
	add = func(cmd *cobra.Command) {
		for name, list := range flags {
			if flag := cmd.LocalFlags().Lookup(name); flag != nil && flag.NoOptDefVal == "" {
				_ = cmd.RegisterFlagCompletionFunc(name, completing(list)) // A flag that two commands share is registered once.
			}
		}
		names := strings.Fields(cmd.Use)[1:]
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) >= len(names) && !strings.HasSuffix(strings.TrimRight(cmd.Use, "]"), "...") {
				return nil, cobra.ShellCompDirectiveNoFileComp
			} else if list := arguments[strings.Trim(names[min(len(args), len(names)-1)], "[]")]; list != nil {
				return completing(list)(cmd, args, typed)
			}
			return nil, cobra.ShellCompDirectiveDefault
		}
		for _, sub := range cmd.Commands() {
			if sub.ValidArgsFunction == nil {
				add(sub)
			}
		}
	}
	add(cmd)
}

// completing starts no work. What looks like a path, as a project may be, is left to the shell.
func completing(list candidates) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (found []string, _ cobra.ShellCompDirective) {
		if strings.ContainsAny(typed, "/.") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		cmd.Annotations = map[string]string{startsNoWork: ""}
		err := action(func(ctx context.Context, a app, args []string) (err error) {
			found, err = list(ctx, a, args)
			return err
		})(cmd, args)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return slices.DeleteFunc(found, func(c string) bool { return !strings.HasPrefix(c, typed) }), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func described(value, text string) string {
	return cobra.CompletionWithDesc(value, strings.Join(strings.Fields(policy.Headline(text, 70)), " "))
}

func oneOf[T ~string](values ...T) candidates {
	return func(context.Context, app, []string) (words []string, _ error) {
		for _, value := range values {
			words = append(words, string(value))
		}
		return words, nil
	}
}

func named(kind string) candidates {
	return func(ctx context.Context, a app, _ []string) ([]string, error) {
		return resources.Complete(ctx, a.Engine, kind, "", "")
	}
}

func sessionIDs(ctx context.Context, a app, _ []string) (ids []string, _ error) {
	if !a.Engine.HasStore() {
		return nil, nil
	} else if err := a.Engine.Ready(ctx); err != nil {
		return nil, err
	}
	headings, err := a.Engine.Store.Headings(ctx, store.Filter{Limit: 200})
	for _, h := range headings {
		ids = append(ids, described(h.ID, string(h.State)+": "+h.Title))
	}
	return ids, err
}

func waiting(ctx context.Context, a app) ([]resources.Waiting, error) {
	if !a.Engine.HasStore() {
		return nil, nil
	}
	list, err := resources.Decoded[resources.List[resources.Waiting]](ctx, a.Engine, "keel://decisions")
	return list.Items, err
}

func decisionIDs(ctx context.Context, a app, _ []string) (ids []string, _ error) {
	decisions, err := waiting(ctx, a)
	for _, d := range decisions {
		ids = append(ids, described(d.Decision, d.Question.Question))
	}
	return ids, err
}

// decisionOptions leaves out an option that a shell would take for syntax: an agent may have written it.
func decisionOptions(ctx context.Context, a app, args []string) ([]string, error) {
	decisions, err := waiting(ctx, a)
	for _, d := range decisions {
		if d.Decision == args[0] {
			return slices.DeleteFunc(d.Options, func(option string) bool {
				return policy.Visible(option) != option || strings.ContainsAny(option, "\n\t$`\\\"'<>|&;(){}[]*?!#~")
			}), nil
		}
	}
	return nil, err
}

func toolNames(_ context.Context, a app, _ []string) (names []string, _ error) {
	offered, err := tools.Offered(a.Engine)
	for _, tool := range offered {
		names = append(names, described(tool.Name, tool.Description))
	}
	return names, err
}

func toolsetNames(context.Context, app, []string) (names []string, _ error) {
	for _, tool := range tools.All() {
		names = append(names, tool.Toolset)
	}
	return slices.Compact(names), nil
}
