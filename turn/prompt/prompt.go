// Package prompt builds what a turn is sent, from the templates in one folder.
//
// The system prompt runs from the most widely shared text to the least, and holds
// nothing that differs between turns, so that a provider's cache hits.
package prompt

import (
	"cmp"
	"embed"
	"slices"
	"strings"
	"sync"
	"text/template"

	"keel/policy"
)

//go:embed templates/*.md
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"data": policy.Fenced}).ParseFS(files, "templates/*.md"))
})

// recapBytes bounds the history that a new conversation is told.
const recapBytes = 32 << 10

// Turn is all that a prompt is made of.
type Turn struct {
	Session policy.Session
	Node    policy.Node
	// Guidance may repeat; each name is sent once.
	Guidance []policy.Guidance
	// Fresh says that the agent remembers no earlier turn, and History is then the session's log.
	Fresh   bool
	History []policy.Event
	// SetupError says why the worktree lacks its dependencies, if it does.
	SetupError string
}

// Prompt is what a turn is sent.
type Prompt struct {
	System, Message string
	Attachments     []string
}

// Build renders a turn's prompt.
func Build(t Turn) (Prompt, error) {
	t.Guidance = inOrder(t.Guidance)
	var p Prompt
	var parts []string
	var failed error
	render := func(name string, data any) string {
		var text strings.Builder
		failed = cmp.Or(failed, templates().ExecuteTemplate(&text, name+".md", data))
		return strings.TrimSpace(text.String())
	}
	add := func(input policy.Input) {
		parts = append(parts, render(string(input.Kind), told{t, input}))
		p.Attachments = append(p.Attachments, input.Attachments...)
	}

	inputs := t.Node.Run.Inputs
	if t.Fresh {
		goal, past := t.recap()
		if goal != nil {
			add(*goal)
		}
		if len(past.Events) > 0 {
			parts = append(parts, render("recap", past))
			p.Attachments = append(p.Attachments, past.attachments...)
		}
	}
	for _, input := range inputs {
		add(input)
	}
	if len(inputs) == 0 {
		add(policy.Input{Kind: policy.InputContinue})
	}
	if t.SetupError != "" {
		parts = append(parts, render("setup", t))
	}
	p.System, p.Message = render("system", t)+"\n", strings.Join(parts, "\n\n")+"\n"
	return p, failed
}

// told is the data of an input's template.
type told struct {
	Turn
	policy.Input
}

func inOrder(guidance []policy.Guidance) []policy.Guidance {
	scope := func(g policy.Guidance) int {
		if g.Global {
			return 0
		}
		return 1
	}
	sorted := slices.SortedFunc(slices.Values(guidance), func(a, b policy.Guidance) int {
		return cmp.Or(scope(a)-scope(b), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return slices.CompactFunc(sorted, func(a, b policy.Guidance) bool { return a.Name == b.Name })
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
func (t Turn) recap() (goal *policy.Input, p past) {
	room := recapBytes
	for _, e := range slices.Backward(t.History) {
		var l line
		switch e.Kind {
		case policy.Said:
			if slices.ContainsFunc(t.Node.Run.Inputs, func(in policy.Input) bool { return in.Kind == e.Input.Kind && in.Text == e.Input.Text }) {
				continue
			}
			if e.Input.Kind == policy.InputGoal {
				goal = e.Input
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
	return goal, p
}
