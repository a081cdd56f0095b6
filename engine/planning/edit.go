package planning

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"keel/config/safefs"
	"keel/policy/plan/planfile"
)

// Edit is the input of one of Claude Code's tools that write a file.
type Edit struct {
	File     string  `json:"file_path"`
	Notebook string  `json:"notebook_path"`
	Content  *string `json:"content"`
	Replacement
	Edits []Replacement `json:"edits"`
}

// Replacement is one change to a file's text.
type Replacement struct {
	Old string `json:"old_string"`
	New string `json:"new_string"`
	All bool   `json:"replace_all"`
}

// Permission is the gate's answer to an edit. The zero value has no objection.
type Permission struct {
	// Decision is deny, or ask for what only a person may allow.
	Decision string `json:"permissionDecision"`
	Reason   string `json:"permissionDecisionReason"`
}

// Permit judges an edit by the plan of the checkout that holds the file. A relative path counts from dir.
func Permit(dir string, edit Edit) (Permission, error) {
	file := cmp.Or(edit.File, edit.Notebook)
	if file == "" {
		return Permission{}, errors.New("the tool's input names no file")
	} else if !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	file = safefs.Resolved(filepath.Clean(file))
	for root := filepath.Dir(file); root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err != nil {
			continue
		}
		path := filepath.Join(root, planfile.PlanName)
		text, err := readPlan(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Permission{}, err
		}
		name, _ := filepath.Rel(root, file)
		switch isPlan := file == safefs.Resolved(path); {
		case approves(text):
			return Permission{}, nil
		case isPlan && approves(edit.applied(text)):
			return Permission{"ask", "This edit approves " + planfile.PlanName + ", which is for a person to do."}, nil
		case isPlan, isPlanFile(name):
			return Permission{}, nil
		case err == nil:
			return Permission{"deny", planfile.PlanName + " is a draft, so " + name + " may not change yet. " +
				"Show the plan and end your turn. Work starts once a person approves it, and it says Plan status: APPROVED."}, nil
		}
	}
	return Permission{}, nil
}

// approves does not mind a mistake in the table: the commit gate reports that.
func approves(text []byte) bool {
	f, _ := planfile.Parse(planfile.PlanName, text)
	return f.Approved
}

func (e Edit) applied(text []byte) []byte {
	if e.Content != nil {
		return []byte(*e.Content)
	}
	result := strings.ReplaceAll(string(text), "\r\n", "\n") // As Claude Code matches it.
	for _, r := range append(e.Edits, e.Replacement) {
		if r.All {
			result = strings.ReplaceAll(result, r.Old, r.New)
		} else {
			result = strings.Replace(result, r.Old, r.New, 1)
		}
	}
	return []byte(result)
}
