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

// IsBrowserCheck reports whether a check is [BrowserCheck], with or without steps.
func IsBrowserCheck(command string) bool {
	words := strings.Fields(command)
	return len(words) >= 2 && words[0]+" "+words[1] == BrowserCheck
}

// Required lists the workflow's checks, beside the named ones. An app always has to load in a browser.
func (w Workflow) Required(named []string) []string {
	if w.Kind == App && !slices.ContainsFunc(slices.Concat(named, w.Checks), IsBrowserCheck) {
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
	return slices.ContainsFunc(checks, func(check Check) bool { return IsBrowserCheck(check.Command) })
}

// Settles reports whether the session's proved work goes to the project's folder unasked.
func (s Session) Settles() bool {
	return s.Workflow.Kind == App && s.Project.Workflow == AppWorkflow && s.Target != ""
}

// Screenshot is the path of the last picture that the checks took, or "".
func (p *Proof) Screenshot() (path string) {
	for _, e := range cmp.Or(p, &Proof{}).Evidence {
		path = cmp.Or(e.Screenshot, path)
	}
	return path
}
