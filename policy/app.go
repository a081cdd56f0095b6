package policy

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// AppWorkflow makes a web app of a description. A project that has it for its own gets proved work in its folder.
	AppWorkflow = "app"
	// BrowserCheck builds a web project and loads it in a browser. Steps may follow it.
	BrowserCheck = "keel preview"
)

// Required lists the workflow's checks. An app always has to load.
func (w Workflow) Required() []string {
	if w.Kind == App {
		return append([]string{BrowserCheck}, w.Checks...)
	}
	return w.Checks
}

// Browsed reports whether a browser judges the node's work.
func (c Case) Browsed(n *Node) bool {
	checks := c.Checks
	if n.Spec != nil {
		checks = c.ChecksOf(n)
	}
	return slices.ContainsFunc(checks, func(check Check) bool { return strings.HasPrefix(check.Command, BrowserCheck) })
}

// Settles reports whether the session's proved work goes to the project's folder unasked.
func (s Session) Settles() bool {
	return s.Workflow.Kind == App && s.Project.Workflow == AppWorkflow && s.Target != ""
}

// Screenshot is the path of the picture that shows the most, which is one after steps, or "".
func (p *Proof) Screenshot() (path string) {
	for _, e := range cmp.Or(p, &Proof{}).Evidence {
		if e.Screenshot != "" && (path == "" || e.Check.Command != BrowserCheck) {
			path = e.Screenshot
		}
	}
	return path
}
