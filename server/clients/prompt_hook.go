package clients

import (
	"cmp"
	"io/fs"
	"path/filepath"

	"keel/turn/process"
)

// installPromptHook has Claude Code add the ledger's records to each prompt. Where keel is missing, the hook does nothing.
func installPromptHook(o Options) Result {
	files := PlanOptions{root: o.ProjectDir, DryRun: o.DryRun}
	folder := cmp.Or(process.Getenv(o.Env, "CLAUDE_CONFIG_DIR"), filepath.Join(o.Home, ".claude"))
	result := Result{Client: "claude-code", File: filepath.Join(folder, "settings.json")}
	var err error
	if o.ProjectDir != "" {
		files.root, _ = filepath.EvalSymlinks(o.ProjectDir) // It exists.
		result.File = filepath.Join(files.root, ".claude", "settings.json")
		err = files.leadsOut(result.File)
	}
	if err == nil {
		result.Status, err = files.edit(result.File, map[bool]fs.FileMode{true: 0o600, false: 0o666}[o.ProjectDir == ""], func(text string) (string, error) {
			return withHook(text, "UserPromptSubmit", "", "prompt-context", findKeel(o.Command)+`; "$keel" prompt-context || true`)
		})
	}
	if err != nil {
		result.Status, result.Detail = Skipped, "the prompt hook is not installed: "+err.Error()
	}
	return result
}
