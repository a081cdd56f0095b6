package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"keel/config/spelling"
)

// Action is what a step does.
type Action string

// The actions.
const (
	Open   Action = "open"
	Click  Action = "click"
	Type   Action = "type"
	Press  Action = "press"
	Expect Action = "expect"
	Absent Action = "absent"
)

// actions lists every action.
func actions() []string { return []string{"open", "click", "type", "press", "expect", "absent"} }

// Step is one thing that a user does or sees.
type Step struct {
	Action Action
	// Target is a control's text, label or placeholder, or else a CSS selector.
	Target string
	Text   string
}

func keys() map[string]string {
	return map[string]string{
		"enter": kb.Enter, "tab": kb.Tab, "escape": kb.Escape, "backspace": kb.Backspace, "delete": kb.Delete, "space": " ",
		"arrowup": kb.ArrowUp, "arrowdown": kb.ArrowDown, "arrowleft": kb.ArrowLeft, "arrowright": kb.ArrowRight,
	}
}

// ParseStep reads an action and its argument. That of type is TARGET=TEXT.
func ParseStep(action, argument string) (Step, error) {
	s := Step{Action: Action(strings.ToLower(action)), Text: argument}
	switch {
	case !slices.Contains(actions(), string(s.Action)):
		return s, fmt.Errorf("there is no step %q: %s", action, spelling.Hint(action, actions()))
	case strings.TrimSpace(argument) == "":
		return s, fmt.Errorf("the step %s needs an argument", s.Action)
	case s.Action == Open && !strings.HasPrefix(argument, "/"):
		return s, fmt.Errorf("open takes a path of the app, such as /about, not %q", argument)
	case s.Action == Press && len([]rune(argument)) > 1 && keys()[strings.ToLower(argument)] == "":
		return s, fmt.Errorf("there is no key %q: give one character, or one of %s", argument, strings.Join(slices.Sorted(maps.Keys(keys())), ", "))
	case s.Action == Click:
		s.Target, s.Text = argument, ""
	case s.Action == Type:
		depth := 0 // An = between brackets is a selector's own.
		at := strings.IndexFunc(argument, func(r rune) bool {
			depth += strings.Count("[", string(r)) - strings.Count("]", string(r))
			return r == '=' && depth <= 0
		})
		if at < 1 {
			return s, fmt.Errorf("type takes FIELD=TEXT, such as Name=Ada, not %q", argument)
		}
		s.Target, s.Text = argument[:at], argument[at+1:]
	}
	return s, nil
}

func (s Step) String() string {
	if s.Action == Type {
		return fmt.Sprintf("type %s=%s", s.Target, s.Text)
	}
	return fmt.Sprintf("%s %s%s", s.Action, s.Target, s.Text)
}

func (t *Tab) take(s Step) error {
	ctx, cancel := context.WithTimeout(t.ctx, loadLimit)
	defer cancel()
	switch s.Action {
	case Open:
		return chromedp.Do(ctx, chromedp.Navigate(t.origin+s.Text))
	case Press:
		if key := keys()[strings.ToLower(s.Text)]; key != "" {
			s.Text = key
		}
		return chromedp.Do(ctx, chromedp.KeyEvent(s.Text))
	case Expect, Absent:
		met, err := t.until(patience, func() (bool, error) {
			found, err := ask[bool](t, "reads("+literal(s.Text)+")")
			return found == (s.Action == Expect), err
		})
		if met || err != nil {
			return err
		} else if s.Action == Absent {
			return errors.New("the page still shows that text")
		}
		return errors.New("the page does not show that text")
	}
	var at spot
	call := "aim(" + literal(s.Target) + ")"
	if s.Action == Type {
		call = "focus(" + literal(s.Target) + "," + literal(s.Text) + ")"
	}
	_, err := t.until(patience, func() (_ bool, err error) {
		at, err = ask[spot](t, call)
		return at.Refusal == "", err
	})
	switch {
	case err != nil || at.Done:
		return err
	case at.Refusal != "":
		return errors.New(at.Refusal)
	case s.Action == Click:
		return chromedp.Do(ctx, chromedp.MouseClickXY(at.X, at.Y))
	}
	_, err = chromedp.Call(ctx, input.InsertText, input.InsertTextParams{Text: s.Text})
	return err
}

// spot is probe.js's answer about a control.
type spot struct {
	X       float64 `json:"x"`
	Y       float64 `json:"y"`
	Refusal string  `json:"refusal"`
	// Done says that the field takes no keys, and has been given its value.
	Done bool `json:"done"`
}

func literal(text string) string {
	data, _ := json.Marshal(text) // A string always encodes.
	return string(data)
}
