package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/planning"
	"keel/engine/workspace"
	"keel/policy/plan/planfile"
	"keel/server/clients"
)

// initPlan is `keel init --plan`.
func (a app) initPlan(ctx context.Context, given clients.Options, dir []string) error {
	repo, err := workspace.Open(ctx, cmp.Or(cmp.Or(dir...), engine.NamedRepository(), "."), nil)
	if err != nil {
		return err
	}
	o := clients.PlanOptions{Command: given.Command, DryRun: given.DryRun}
	if o.Command == "" {
		if o.Command, err = lastingPath(); err != nil {
			return err
		}
		named, _ := exec.LookPath("keel")
		found, _ := os.Stat(named)
		own, _ := os.Stat(o.Command)
		o.OnPath = os.SameFile(found, own)
	}
	return a.showFiles(clients.InstallPlan(ctx, repo, o))
}

// hookCommand holds the bodies of the hooks. They load no settings, so that none can break or lift a gate.
func hookCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "hook", Short: "Act as a hook that `keel init --plan` installs", Hidden: true}
	cmd.AddCommand(
		&cobra.Command{Use: "commit", Short: "Act as git's pre-commit hook", Args: cobra.NoArgs, RunE: commitHook},
		&cobra.Command{Use: "write", Short: "Act as Claude Code's PreToolUse hook", Args: cobra.NoArgs, RunE: writeHook},
	)
	return cmd
}

func commitHook(cmd *cobra.Command, _ []string) (err error) {
	index := os.Getenv("GIT_INDEX_FILE")
	if index != "" {
		if index, err = filepath.Abs(index); err != nil {
			return err
		}
	}
	repo, err := workspace.Open(cmd.Context(), ".", nil)
	if err != nil {
		return err
	}
	var result struct {
		Refused planfile.Problems `json:"refused,omitempty"`
	}
	if result.Refused, err = planning.Commit(cmd.Context(), repo, index); err != nil {
		return err
	}
	return app{cmd: cmd}.conclude(result, when(len(result.Refused) > 0, exitCode(1)), func() {
		if len(result.Refused) > 0 {
			say(os.Stderr, "keel refuses this commit:\n%v", result.Refused)
		}
	})
}

func writeHook(*cobra.Command, []string) error {
	var event struct {
		Dir  string        `json:"cwd"`
		Edit planning.Edit `json:"tool_input"`
	}
	var answer struct {
		Output struct {
			Event string `json:"hookEventName"`
			planning.Permission
		} `json:"hookSpecificOutput"`
	}
	err := json.NewDecoder(os.Stdin).Decode(&event)
	if err == nil {
		answer.Output.Permission, err = planning.Permit(event.Dir, event.Edit)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "keel cannot tell whether the plan allows this edit:", err)
		return exitCode(2) // Any other code would let the edit through.
	} else if answer.Output.Decision == "" {
		return nil
	}
	answer.Output.Event = "PreToolUse"
	return printJSON(answer)
}
