package browser

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/inspector"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"keel/policy"
)

// maxProblems bounds what a page that fails in a loop can make keel keep.
const maxProblems = 20

// Kind is a kind of problem.
type Kind string

// The kinds of problem.
const (
	Build      Kind = "build"
	Console    Kind = "console"
	Exception  Kind = "exception"
	Request    Kind = "request"
	Blank      Kind = "blank"
	FailedStep Kind = "step"
)

// Problem is one thing that is wrong with an app.
type Problem struct {
	Kind    Kind   `json:"kind" jsonschema:"enum=build,enum=console,enum=exception,enum=request,enum=blank,enum=step"`
	Message string `json:"message"`
	// File and Line are in the app's own source, counted from 1.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Trace is the source line, and the app's own frames.
	Trace string `json:"trace,omitempty"`

	frames []frame
	// exception is the browser's number for it, by which a rejection that is handled late is taken back.
	exception int64
	warning   bool
}

// Headline says in one line what is wrong, and where.
func (p Problem) Headline() string {
	place := ""
	if p.File != "" {
		place = strings.TrimSuffix(fmt.Sprintf(" at %s:%d", p.File, p.Line), ":0")
	}
	return fmt.Sprintf("%s%s: %s", p.Kind, place, policy.Headline(p.Message, 250))
}

// traffic tells whether a page's requests have come to rest.
type traffic struct{ begun, open int }

// log turns a tab's events into problems.
type log struct {
	origin string

	mu       sync.Mutex
	problems []Problem
	requests map[network.RequestID]*network.EventRequestWillBeSent
	begun    int
}

func newLog(origin string) *log {
	return &log{origin: origin, requests: map[network.RequestID]*network.EventRequestWillBeSent{}}
}

func (l *log) traffic() traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return traffic{l.begun, len(l.requests)}
}

func (l *log) failed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.problems, func(p Problem) bool { return !p.warning })
}

func (l *log) add(p Problem) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keep(p)
}

func (l *log) keep(p Problem) {
	p.Message = policy.Clip(policy.Visible(strings.ReplaceAll(p.Message, l.origin, "")), 1000)
	alike := 0
	for _, other := range l.problems {
		if other.warning != p.warning {
			continue
		} else if alike++; other.Message == p.Message {
			return
		}
	}
	if alike < maxProblems {
		l.problems = append(l.problems, p)
	}
}

func (l *log) record(event any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" || e.Type == "assert" || e.Type == "warning" {
			message, frames := splitStack(format(e.Args))
			l.keep(Problem{Kind: Console, Message: message, frames: append(frames, framesOf(e.StackTrace)...), warning: e.Type == "warning"})
		}
	case *runtime.EventExceptionThrown:
		d := e.ExceptionDetails
		message, frames := splitStack(strings.TrimSpace(d.Text + " " + describe(d.Exception)))
		frames = slices.Concat(frames, framesOf(d.StackTrace), []frame{{d.URL, int(d.LineNumber) + 1, int(d.ColumnNumber)}})
		l.keep(Problem{Kind: Exception, Message: message, frames: frames, exception: d.ExceptionID})
	case *runtime.EventExceptionRevoked:
		l.problems = slices.DeleteFunc(l.problems, func(p Problem) bool { return p.Kind == Exception && p.exception == e.ExceptionID })
	case *cdplog.EventEntryAdded:
		// The browser's own complaints, as of a module with the wrong type. Requests are judged below.
		if entry := e.Entry; entry.Level == "error" && entry.Source != "network" {
			l.keep(Problem{Kind: Console, Message: entry.Text, frames: framesOf(entry.StackTrace)})
		} else if strings.HasPrefix(entry.Text, "WebSocket connection to") {
			// It may be a dev server's own, for reloads.
			l.keep(Problem{Kind: Request, Message: entry.Text, frames: framesOf(entry.StackTrace), warning: true})
		}
	case *inspector.EventTargetCrashed:
		l.keep(Problem{Kind: Blank, Message: "The page crashed its tab."})
	case *page.EventFrameNavigated:
		for id, sent := range l.requests {
			if sent.FrameID == e.Frame.ID && sent.LoaderID != e.Frame.LoaderID {
				delete(l.requests, id) // The browser says no more of the old document's requests.
			}
		}
	case *network.EventRequestWillBeSent:
		// A worker's script is reported to have begun, and never to have ended.
		if e.LoaderID != "" && strings.HasPrefix(e.Request.URL, "http") {
			l.requests[e.RequestID] = e
			l.begun++
		}
	case *network.EventResponseReceived:
		if e.Response.Status >= 400 {
			l.fail(e.RequestID, fmt.Sprint("was answered with ", e.Response.Status), false)
		} else if e.Type == "Media" || e.Type == "EventSource" { // These need never end.
			delete(l.requests, e.RequestID)
		}
	case *network.EventLoadingFinished:
		delete(l.requests, e.RequestID)
	case *network.EventLoadingFailed:
		if strings.Contains(e.ErrorText, "PROXY") {
			// An app works without its web font, and a preview without the network.
			cosmetic := slices.Contains([]network.ResourceType{"Font", "Image", "Stylesheet", "Media", "Ping", "Other"}, e.Type)
			l.fail(e.RequestID, "is blocked: a preview reaches only itself and the hosts of the setting preview.allow_hosts", cosmetic)
		} else if !e.Canceled {
			l.fail(e.RequestID, "failed with "+e.ErrorText, false)
		}
		delete(l.requests, e.RequestID)
	}
}

func (l *log) fail(id network.RequestID, how string, warning bool) {
	sent := l.requests[id]
	delete(l.requests, id)
	if sent == nil || sent.Request.URL == l.origin+"/favicon.ico" { // The browser asks for that by itself.
		return
	}
	from := sent.Initiator
	frames := append(framesOf(from.Stack), frame{from.URL, int(from.LineNumber) + 1, int(from.ColumnNumber)})
	l.keep(Problem{Kind: Request, Message: fmt.Sprintf("%s %.300s %s.", sent.Request.Method, sent.Request.URL, how), frames: frames, warning: warning})
}

// format joins the arguments of a console call, as the console would.
func format(arguments []*runtime.RemoteObject) string {
	var words []string
	for _, argument := range arguments {
		words = append(words, describe(argument))
	}
	if len(words) == 0 {
		return "(no message)"
	}
	var text strings.Builder
	pattern, words := words[0], words[1:]
	for i := 0; i < len(pattern); i++ {
		if pattern[i] != '%' || i+1 == len(pattern) || len(words) == 0 || !strings.ContainsAny(pattern[i+1:i+2], "sdifoOc") {
			text.WriteByte(pattern[i])
			continue
		}
		if i++; pattern[i] != 'c' {
			text.WriteString(words[0])
		}
		words = words[1:]
	}
	return strings.Join(append([]string{text.String()}, words...), " ")
}

func describe(value *runtime.RemoteObject) string {
	var text string
	switch {
	case value == nil:
		return ""
	case value.Type == "string" && json.Unmarshal(value.Value, &text) == nil:
		return text
	case value.Preview != nil && value.ClassName == "Object":
		var fields []string
		for _, field := range value.Preview.Properties {
			fields = append(fields, field.Name+": "+field.Value)
		}
		return "{" + strings.Join(fields, ", ") + "}"
	}
	return cmp.Or(value.Description, string(value.Value), string(value.Type))
}
