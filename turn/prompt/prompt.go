// Package prompt builds what a turn is sent, from the templates in one folder.
//
// The system prompt runs from the most widely shared text to the least, and holds
// nothing that differs between turns, so that a provider's cache hits.
package prompt

import (
	"cmp"
	"embed"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"text/template"

	"keel/policy"
	"keel/policy/requirement"
)

//go:embed templates/*.md
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"data": policy.Fenced, "list": policy.List, "clip": policy.Clip, "json": indented}).ParseFS(files, "templates/*.md"))
})

func indented(value any) (string, error) {
	data, err := json.MarshalIndent(value, "", " ")
	return string(data), err
}

// recapBytes bounds the history that a new conversation is told.
const recapBytes = 32 << 10

// Turn is all that a prompt is made of.
type Turn struct {
	// Files is the folder of the session's attachments.
	Files   string
	Session policy.Session
	Node    *policy.Node
	Agent   policy.Agent
	// Diff is the change that a second opinion is about.
	Diff string
	// SystemMap describes keel to keelai.
	SystemMap string
	Guide     Guide
	// Fresh says that the agent remembers no earlier turn, and History is then the node's part of the log.
	Fresh   bool
	History []policy.Event
	// Upgrade tells of the break that a dependency's new version has caused.
	Upgrade string
	// Brief is the ledger's records for the node.
	Brief string
	// SetupError says why the worktree lacks its dependencies, if it does.
	SetupError string
	// Hooks is what the hooks of the turn's start printed.
	Hooks string
	// Requirements wait for the project. They change, so they go in the message.
	Requirements []requirement.Requirement
}

// Prompt is what a turn is sent.
type Prompt struct {
	System, Message string
	Attachments     []string
	// Folders hold the files of the skills, which the turn has to be able to read.
	Folders []string
}

// Build renders a turn's prompt.
func Build(t Turn) (Prompt, error) {
	p := Prompt{Folders: t.Guide.folders()}
	var parts []string
	var failed error
	render := func(name string, data any) string {
		var text strings.Builder
		failed = cmp.Or(failed, templates().ExecuteTemplate(&text, name+".md", data))
		return strings.TrimSpace(text.String())
	}
	add := func(input policy.Input) {
		input.Attachments = t.here(input.Attachments)
		parts = append(parts, render(string(input.Kind), told{t, input}))
		p.Attachments = append(p.Attachments, input.Attachments...)
	}

	inputs, opening := t.Node.Run.Inputs, t.opening()
	opens := slices.ContainsFunc(inputs, func(in policy.Input) bool { return in.Kind == opening.Kind || in.Kind == policy.InputGoal })
	if duty := t.Node.Run.Duty; duty.Judges() {
		parts = append(parts, render("judge-"+string(duty), t))
	} else {
		if t.Fresh && !opens {
			add(opening)
		}
		if past := t.recap(); len(past.Events) > 0 {
			parts = append(parts, render("recap", past))
			p.Attachments = append(p.Attachments, t.here(past.attachments)...)
		}
		for _, input := range inputs {
			if input.Kind == policy.InputTask {
				input.Attachments = t.Session.Attachments
			}
			add(input)
		}
		if len(parts) == 0 {
			add(policy.Input{Kind: policy.InputContinue})
		}
	}
	if t.Brief != "" {
		parts = append(parts, render("brief", t))
	}
	if len(t.Requirements) > 0 {
		parts = append(parts, render("requirements", t))
	}
	if t.Hooks != "" {
		parts = append(parts, render("hooks", t))
	}
	if t.Upgrade != "" {
		parts = append(parts, render("upgrade", t))
	}
	if t.SetupError != "" {
		parts = append(parts, render("setup", t))
	}
	p.System, p.Message = render("system", t)+"\n", strings.Join(parts, "\n\n")+"\n"
	return p, failed
}

// here gives attachments the paths that they have on this machine, which need not be the one that they were sent to.
func (t Turn) here(attachments []string) (paths []string) {
	for _, path := range attachments {
		paths = append(paths, filepath.Join(t.Files, filepath.Base(filepath.Dir(path)), filepath.Base(path)))
	}
	return paths
}

// opening is the input that says what the node is for.
func (t Turn) opening() policy.Input {
	switch n := t.Node; {
	case n.Question != nil:
		return *n.Question
	case n.Kind == policy.Impact:
		return policy.Input{Kind: policy.InputImpact}
	case n.Spec != nil:
		return policy.Input{Kind: policy.InputTask, Attachments: t.Session.Attachments}
	}
	return policy.Input{Kind: policy.InputGoal, Text: t.Session.Goal, Attachments: t.Session.Attachments}
}

// Mode picks the part of the system prompt that says how the turn works.
func (t Turn) Mode() string {
	switch n := t.Node; {
	case n.Run.Duty.Judges():
		return "judge"
	case t.Session.Supervises():
		return policy.Keelai
	case n.Kind == policy.Chat, n.Kind == policy.Consultation:
		return "talk"
	case n.Kind == policy.Triage:
		return "plan"
	case n.Writes():
		return "write"
	}
	return "read"
}

// Siblings names the plan's other nodes.
func (t Turn) Siblings() (titles []string) {
	for _, n := range t.Session.Nodes {
		if n.Planned() && n.ID != t.Node.ID && n.State != policy.NodeDropped {
			titles = append(titles, n.ID+" ("+n.Title()+")")
		}
	}
	return titles
}

// Failures is the evidence behind a finding: the whole session's, or else the node's own.
func (t Turn) Failures() []policy.Evidence {
	for _, proof := range []*policy.Proof{t.Session.LiveProof(), t.Node.Proof} {
		if proof == nil || proof == t.Node.Proof && proof.Tree != t.Session.Subject(t.Node).Tree {
			continue
		}
		if failed := slices.DeleteFunc(slices.Clone(proof.Evidence), func(e policy.Evidence) bool { return e.Result == policy.Passed }); len(failed) > 0 {
			return failed
		}
	}
	return nil
}

// told is the data of an input's template.
type told struct {
	Turn
	policy.Input
}

// past is the data of the recap's template.
type past struct {
	Events []line
	// Cut counts the agent's earlier words and findings that did not fit.
	Cut         int
	attachments []string
}

type line struct {
	Who, Text string
	// Data marks text that did not come from the user.
	Data bool
}

// recap retells the log, less what this turn is about to be told. It never cuts what the user said.
func (t Turn) recap() (p past) {
	room := recapBytes
	for _, e := range slices.Backward(t.History) {
		var l line
		if e.Duty.Judges() || t.isHandOver(e) {
			continue
		}
		switch e.Kind {
		case policy.Said:
			if slices.ContainsFunc(t.Node.Run.Inputs, func(in policy.Input) bool { return in.Kind == e.Input.Kind && in.Text == e.Input.Text }) {
				continue
			}
			if e.Input.Kind == policy.InputGoal {
				continue
			}
			l, p.attachments = line{Who: "The user wrote", Text: e.Input.Text}, append(p.attachments, e.Input.Attachments...)
		case policy.Answered:
			l = line{Who: "The user answered", Text: strings.TrimSpace(e.Answer.Text + "\n" + e.Answer.Note)}
		case policy.Asked:
			l = line{"The user was asked", e.Decision.Question, true}
		case policy.Found:
			l = line{"keel found", e.Text, true}
		case policy.TurnEnded:
			l = line{"You said", e.Result.Answer, true}
			if o := e.Result.Outcome; o != nil && t.Node.Kind != policy.Chat {
				l.Text = cmp.Or(o.Summary, l.Text)
			}
		}
		if l.Data {
			l.Text = policy.Clip(l.Text, recapBytes/4)
			if room -= len(l.Text); room < 0 {
				p.Cut++
				continue
			}
		}
		if l.Text != "" {
			p.Events = append(p.Events, l)
		}
	}
	slices.Reverse(p.Events)
	return p
}

// isHandOver reports whether the event only passes a manual turn out or back.
func (t Turn) isHandOver(e policy.Event) bool {
	return slices.ContainsFunc(t.Session.Decisions, func(d policy.Decision) bool {
		return d.Kind == policy.DecideManual && (e.Decision != nil && e.Decision.ID == d.ID || e.Answer != nil && e.Answer.Decision == d.ID)
	})
}
