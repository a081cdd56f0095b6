// Package boards runs a board's action: its requests, its commands and their captures.
//
// A value stays text wherever it is put, and all that comes back is scrubbed.
// Who may run a board, and with which secrets, is for package engine.
package boards

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"keel/config/scrub"
	"keel/policy"
	"keel/policy/board"
	"keel/turn/process"
)

const (
	// maxOutput is the most that a step may answer, and shownBytes what a run's result shows of all its steps.
	maxOutput  = 4 << 20
	shownBytes = 7000
	maxHops    = 5
)

// Runner is where a board's commands run.
type Runner struct {
	// Dir is the project's checkout, if there is one, and Empty a folder that holds nothing.
	Dir, Empty string
	Env        []string
	Confine    *process.Confinement
}

// Result is what a step came to.
type Result struct {
	// Did is the step as the board has it.
	Did      string            `json:"did"`
	Status   int               `json:"status,omitempty"`
	Exit     *int              `json:"exit,omitempty"`
	Output   string            `json:"output,omitempty"`
	Captured map[string]string `json:"captured,omitempty"`
	Error    string            `json:"error,omitempty"`
	Millis   int64             `json:"ms"`
}

// answer is all that a step gave.
type answer struct {
	output, complaints capped
	header             http.Header
}

// Run runs the steps until one fails, and reports whether none did. secrets holds values by key.
func (r Runner) Run(ctx context.Context, steps []board.Step, fields map[string]board.Value, secrets map[string]string) (results []Result, ok bool) {
	v, room := values(maps.Clone(fields)), shownBytes/len(steps)
	for key, value := range secrets {
		v[key] = board.Value{Text: value}
	}
	shown := func(text string, limit int) string {
		return policy.Clip(scrub.Text(policy.Visible(scrub.Text(strings.ToValidUTF8(text, "�")))), limit)
	}
	for _, step := range steps {
		var a answer
		var err error
		result, began := Result{Did: policy.Headline(strings.Join(append([]string{step.Command}, step.Args...), " "), 120)}, time.Now()
		if step.URL != "" {
			result.Did = policy.Headline(method(step)+" "+step.URL, 120)
			result.Status, err = request(ctx, step, v, &a)
		} else {
			result.Exit, err = r.command(ctx, step, v, slices.ContainsFunc(step.Keys(), func(key string) bool { return secrets[key] != "" }), &a)
		}
		if a.output.over || a.complaints.over {
			// What was kept may end in half a secret, which nothing could recognise.
			a, err = answer{}, fmt.Errorf("it answered more than %d MB: ask for less", maxOutput>>20)
		}
		result.Output, result.Millis = shown(strings.TrimSpace(a.output.text.String()+"\n"+a.complaints.text.String()), room), time.Since(began).Milliseconds()
		result.Captured = map[string]string{}
		for _, c := range step.Captures {
			if err != nil {
				break
			} else if v[c.As], err = a.capture(c); err == nil {
				result.Captured[c.As] = shown(v[c.As].Text, max(40, room/4/len(step.Captures)))
			}
		}
		if err != nil {
			result.Error = shown(err.Error(), 600)
			return append(results, result), false
		}
		results = append(results, result)
	}
	return results, true
}

func method(step board.Step) string {
	if step.Method == "" && step.Body != "" {
		return http.MethodPost
	}
	return strings.ToUpper(cmp.Or(step.Method, http.MethodGet))
}

func request(ctx context.Context, step board.Step, v values, a *answer) (status int, err error) {
	header := http.Header{}
	for name, template := range step.Headers {
		if header.Set(name, v.plain(template)); strings.ContainsAny(header.Get(name), "\r\n") {
			return 0, fmt.Errorf("the header %s would hold a line break", name)
		}
	}
	if header.Get("Content-Type") == "" && looksLikeJSON(step.Body) {
		header.Set("Content-Type", "application/json")
	}
	address, err := v.url(step.URL)
	if err != nil {
		return 0, err
	}
	body, err := v.document(step.Body, header.Get("Content-Type"))
	if err != nil {
		return 0, fmt.Errorf("body: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, step.Timeout())
	defer cancel()
	sent, err := http.NewRequestWithContext(ctx, method(step), address, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	sent.Header, sent.Host = header, cmp.Or(header.Get("Host"), sent.Host)
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Scheme != sent.URL.Scheme || next.URL.Host != sent.URL.Host || len(earlier) > maxHops {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(sent)
	if err == nil {
		defer response.Body.Close()
		status, a.header = response.StatusCode, response.Header
		_, err = io.Copy(&a.output, io.LimitReader(response.Body, maxOutput+1))
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // Its own text repeats the URL, with any secret.
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return status, fmt.Errorf("no whole answer came in %s, and the request may still have been carried out: check before you repeat it", step.Timeout())
	case err != nil:
		a.output.text.Reset()
	case status >= 400:
		err = fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
	case status >= 300 && a.header.Get("Location") != "":
		err = fmt.Errorf("it redirects to %s, and a board follows only %d redirects, on the same host: put the final address in the board", a.header.Get("Location"), maxHops)
	}
	return status, err
}

func (r Runner) command(ctx context.Context, step board.Step, v values, secret bool, a *answer) (*int, error) {
	spec := process.Spec{Path: step.Command, Dir: cmp.Or(r.Dir, r.Empty), Env: slices.Clip(r.Env), Timeout: step.Timeout(), Stdout: &a.output, Stderr: &a.complaints, Confine: r.Confine}
	if secret {
		// A grant covers the board, and not the project's scripts, which any merge can change.
		spec.Dir = r.Empty
	}
	for name, template := range step.Env {
		spec.Env = append(spec.Env, name+"="+v.plain(template))
	}
	input, err := v.document(step.Stdin, "")
	if err != nil {
		return nil, fmt.Errorf("stdin: %w", err)
	} else if spec.Args, err = v.args(step.Args); err != nil {
		return nil, err
	} else if strings.Contains(spec.Path, "/") && !strings.HasPrefix(spec.Path, "/") {
		spec.Path = spec.Dir + "/" + spec.Path
	}
	spec.Stdin = strings.NewReader(input)
	switch exit, err := process.Run(ctx, spec); {
	case secret && errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("%s was not found: a command that gets a secret runs in an empty folder, so name a program on PATH", step.Command)
	case err != nil:
		return nil, err
	case exit.TimedOut:
		return nil, fmt.Errorf("it was stopped after %s: raise the step's timeout_s", step.Timeout())
	case exit.Code != 0:
		return &exit.Code, fmt.Errorf("it exited with status %d", exit.Code)
	}
	return new(0), nil
}

func (a *answer) capture(c board.Capture) (board.Value, error) {
	found := json.RawMessage(bytes.TrimSpace(a.output.text.Bytes()))
	if c.From == board.FromOutput {
		return board.Value{Text: string(found)}, nil
	} else if c.From == board.FromHeader && a.header.Get(c.Path) != "" {
		return board.Value{Text: a.header.Get(c.Path)}, nil
	}
	for _, part := range strings.FieldsFunc(strings.TrimPrefix(c.Path, "$"), func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		var fields map[string]json.RawMessage
		var items []json.RawMessage
		if i, err := strconv.Atoi(part); err == nil && json.Unmarshal(found, &items) == nil && i >= 0 && i < len(items) {
			found = items[i]
		} else {
			_ = json.Unmarshal(found, &fields) // What is no object has no fields.
			found = fields[part]
		}
	}
	var text string
	if c.From == board.FromHeader || !json.Valid(found) || string(found) == "null" {
		return board.Value{}, fmt.Errorf("capture %s: the answer has no %s %q", c.As, c.From, c.Path)
	} else if json.Unmarshal(found, &text) == nil {
		return board.Value{Text: text}, nil
	}
	return board.Value{Text: string(found), Literal: true}, nil
}

// capped keeps up to maxOutput bytes, and fails a writer that goes on.
type capped struct {
	text bytes.Buffer
	over bool
}

func (c *capped) Write(p []byte) (int, error) {
	if c.over = c.over || c.text.Len()+len(p) > maxOutput; c.over {
		return 0, io.ErrShortWrite
	}
	return c.text.Write(p)
}
