package planning

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"keel/policy/plan"
	"keel/policy/plan/planfile"
)

// Folder is the root of a checkout. Nothing is written through a link that leads out of it.
type Folder string

func (f Folder) within(do func(*os.Root) error) error {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root)
}

// read gives nothing for a file that is not there.
func (f Folder) read(name string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(string(f), name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

func (f Folder) replace(name string, text []byte) error {
	return f.within(func(root *os.Root) error {
		if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
			return err
		}
		return renameio.WriteFile(name, text, 0o666, renameio.WithRoot(root))
	})
}

// extend adds to the end of a file, with that file's line ends, what more makes of its text.
func (f Folder) extend(name string, more func(text string) []byte) error {
	text, err := f.read(name)
	if err != nil {
		return err
	} else if bytes.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text, so keel cannot add to it: save it as UTF-8", name)
	}
	addition := more(strings.ReplaceAll(string(text), "\r\n", "\n"))
	if len(addition) == 0 {
		return nil
	} else if len(text) > 0 && text[len(text)-1] != '\n' {
		addition = append([]byte("\n"), addition...)
	}
	if bytes.Contains(text, []byte("\r\n")) {
		addition = bytes.ReplaceAll(addition, []byte("\n"), []byte("\r\n"))
	}
	return f.within(func(root *os.Root) error {
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
		if err != nil {
			return err
		}
		_, err = file.Write(addition)
		return errors.Join(err, file.Close())
	})
}

// WritePlan writes PLAN.md. Unless forced, it replaces only the same plan at an earlier stage.
func (f Folder) WritePlan(p plan.Plan, approved bool, marks map[string]planfile.Mark, force bool) error {
	text, err := f.read(planfile.PlanName)
	if err != nil {
		return err
	}
	earlier, _ := planfile.Parse(planfile.PlanName, text) // One that cannot be read is some other plan.
	stage := map[string]planfile.Mark{}
	for _, r := range earlier.Rows {
		stage[r.Node.ID] = r.Mark
	}
	if same := strings.ReplaceAll(string(text), "\r\n", "\n") == string(planfile.Render(p, earlier.Approved, stage)); len(text) > 0 && !same && !force {
		return fmt.Errorf("%s holds text that this plan lacks: move it away, or pass --force to replace it", filepath.Join(string(f), planfile.PlanName))
	}
	return f.replace(planfile.PlanName, planfile.Render(p, approved, marks))
}

// AddProgress adds to PROGRESS.md the entries that it lacks.
func (f Folder) AddProgress(entries []planfile.Entry) error {
	return f.extend(planfile.ProgressName, func(text string) (more []byte) {
		if text == "" {
			more = []byte(planfile.ProgressHeading)
		}
		held := map[string]int{}
		for entry := range strings.SplitSeq("\n"+text, "\n## ") {
			lines := strings.SplitN(entry, "\n", 6)
			held["\n## "+strings.Join(lines[:min(len(lines), 5)], "\n")+"\n"]++
		}
		for i := range entries {
			entry := planfile.Progress(entries[i : i+1])
			if held[string(entry)]--; held[string(entry)] < 0 {
				more = append(more, entry...)
			}
		}
		return more
	})
}

// AddRisks adds a pre-mortem to the end of PLAN.md.
func (f Folder) AddRisks(at time.Time, risks []plan.Risk) error {
	return f.extend(planfile.PlanName, func(string) []byte { return planfile.Premortem(at, risks) })
}

// WriteSeal records the checker's verdict on a task, in place of any earlier one.
func (f Folder) WriteSeal(seal planfile.Seal) error {
	return f.replace(planfile.SealName(seal.Task), seal.Render())
}
