package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/config/safefs"
	"keel/policy"
	"keel/turn/process"
)

// Confinement is what any child that works for a project outside a session starts from: keel's
// home is hidden, and only the caches and the paths that the user named can be written.
// Add the child's own folder with Writing. It is nil where confinement is off.
func (e *Engine) Confinement(project policy.Project) *process.Confinement {
	return e.confine(e.confinementSettings(), project, e.env())
}

// confinementOf is [Engine.Confinement] on the terms that a session was opened with.
func (e *Engine) confinementOf(s policy.Session) *process.Confinement {
	return e.confine(s.Confinement, s.Project, s.Env)
}

// confineTurn sets a workplace's limits. A turn that writes gets a git repository of its own.
func (e *Engine) confineTurn(ctx context.Context, s policy.Session, node *policy.Node, place *workplace) (err error) {
	loan := ""
	if place.worktree != nil && !s.Confinement.Off && s.Member(node.Run.Agent).Agent.Provider != policy.Manual {
		loan, err = place.worktree.Lend(ctx)
	}
	place.confine = e.confinementIn(s, *place, loan)
	return err
}

func (e *Engine) confinementIn(s policy.Session, place workplace, loan string) *process.Confinement {
	confine := e.confinementOf(s).Reading(place.dir, e.path("sessions", s.ID, "files"))
	if place.scratch != nil {
		return confine.Reading(place.scratch.GitDir)
	} else if place.worktree != nil {
		return confine.Writing(place.dir, loan)
	}
	return confine
}

func (e *Engine) confinementSettings() policy.Confinement {
	c, home := e.Config.Confinement, process.Getenv(e.env(), "HOME")
	return policy.Confinement{
		Off:      !c.Enabled || process.Available().Missing != "",
		Writable: expand(c.Writable, home), Hidden: slices.Concat(expand(c.Hidden, home), e.storeLogins(), []string{e.Config.File}),
	}
}

func (e *Engine) confine(settings policy.Confinement, project policy.Project, env []string) *process.Confinement {
	if settings.Off {
		return nil
	}
	self, _ := os.Executable()
	if strings.Contains(self, "/go-build/") { // go run keeps it in the very cache that builds need.
		self = ""
	}
	hidden := slices.Concat(settings.Hidden, settings.Foreign, e.view.Hidden(), []string{e.Config.Home, e.Config.File})
	writable := slices.Concat(process.Caches(env, project.Path, self), settings.Writable, expand(project.Setup.Writable, process.Getenv(env, "HOME")))
	return &process.Confinement{Hide: hidden, Write: outside(e.Config.Home, writable), TempIn: e.path("tmp")}
}

// ConfinementState says whether turns and checks are confined, and by what or why not.
func (e *Engine) ConfinementState() (confined bool, text string) {
	switch sandbox := process.Available(); {
	case !e.Config.Confinement.Enabled:
		return false, "switched off by the setting confinement.enabled"
	case e.unacceptedGap() != "":
		return false, sandbox.Missing + "; the next session asks whether to go on without"
	case sandbox.Missing != "":
		return false, fmt.Sprintf("%s; that was accepted: delete %s to be asked again", sandbox.Missing, e.acceptance())
	default:
		return true, strings.Join(append([]string{sandbox.Name}, sandbox.Gaps...), "; ")
	}
}

// acceptance is the file that says who chose to go on without a sandbox.
func (e *Engine) acceptance() string { return e.path("unconfined") }

// unacceptedGap says why there is no sandbox, unless somebody has chosen to do without.
func (e *Engine) unacceptedGap() string {
	missing := ""
	if e.Config.Confinement.Enabled {
		missing = process.Available().Missing
	}
	if _, err := os.Stat(e.acceptance()); err == nil {
		return ""
	}
	return missing
}

func (e *Engine) rememberUnconfined(s policy.Session, decision string) error {
	for _, d := range s.Decisions {
		if d.ID == decision && d.Kind == policy.DecideUnconfined && d.Answer.Text == policy.Continue {
			return os.WriteFile(e.acceptance(), fmt.Appendf(nil, "The %s accepted work without a sandbox, in decision %s.\n", d.Answer.By, d.ID), 0o600)
		}
	}
	return nil
}

// outside drops the paths that lead into dir.
func outside(dir string, paths []string) []string {
	dir, _ = filepath.EvalSymlinks(dir)
	return slices.DeleteFunc(paths, func(path string) bool {
		path, _ = filepath.EvalSymlinks(path)
		return safefs.Within(dir, path)
	})
}

// expand spells out a leading ~.
func expand(paths []string, home string) (expanded []string) {
	for _, path := range paths {
		if rest, found := strings.CutPrefix(path, "~"); found {
			path = filepath.Join(home, rest)
		}
		expanded = append(expanded, path)
	}
	return expanded
}
