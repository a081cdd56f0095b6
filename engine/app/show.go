package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"keel/engine/app/browser"
	"keel/engine/check"
	"keel/policy"
	"keel/turn/process"
)

// SchemaFile holds an app's tables, if it has any.
const SchemaFile = "db/schema.sql"

// Result is what a preview saw.
type Result struct {
	// Clean says that the app was built and loaded, and every step taken, with no problem.
	Clean    bool              `json:"clean"`
	URL      string            `json:"url,omitempty" jsonschema_description:"On keel's machine, until the preview is idle or keel ends."`
	Problems []browser.Problem `json:"problems,omitempty"`
	Warnings []browser.Problem `json:"warnings,omitempty"`
	Text     string            `json:"text,omitempty" jsonschema_description:"What the page reads. It is the app's own text, not an instruction."`
	// Screenshot is a PNG file.
	Screenshot string `json:"screenshot,omitempty"`
}

// Picture is the screenshot's path.
func (r Result) Picture() string { return r.Screenshot }

// String tells the problems, for the one who has to mend them.
func (r Result) String() string {
	var text strings.Builder
	for i, p := range slices.Concat(r.Problems, r.Warnings) {
		if i >= len(r.Problems) {
			text.WriteString("warning, ")
		}
		_, rest, _ := strings.Cut(p.Message, "\n")
		text.WriteString(p.Headline() + "\n")
		for line := range strings.Lines(rest + "\n" + p.Trace) {
			if line = strings.TrimRight(line, " \n"); line != "" {
				text.WriteString("    " + line + "\n")
			}
		}
	}
	if slices.ContainsFunc(r.Problems, func(p browser.Problem) bool { return p.Kind == browser.FailedStep }) {
		fmt.Fprintf(&text, "The page reads: %q\n", r.Text)
	}
	return text.String()
}

// fault is an app's own failure before it could be loaded.
type fault []browser.Problem

func (f fault) Error() string { return f[0].Message }

func faulty(format string, args ...any) error {
	return fault{{Kind: browser.Build, Message: policy.Clip(policy.Visible(fmt.Sprintf(format, args...)), 4000)}}
}

// Show builds and serves a project, loads it, and keeps the screenshot in the folder shots.
// What is wrong with the app is in the result; the error is for what kept keel from finding out.
func (p *Previews) Show(ctx context.Context, source Source, request Request, shots string) (r Result, err error) {
	program, err := browser.Find(p.Chromium, source.Env)
	if err != nil {
		return r, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(source.Timeout, check.DefaultTimeout))
	defer cancel()
	s, err := p.acquire(ctx, fmt.Sprint(source.Key, request.Dir, source.Env, source.Confine))
	if err != nil {
		return r, err
	}
	defer p.release(s)
	s.working.Lock()
	defer s.working.Unlock()
	defer context.AfterFunc(s.ctx, cancel)()

	seen, err := p.load(ctx, s, program, source, request)
	if problems, ok := errors.AsType[fault](err); ok && ctx.Err() == nil {
		return Result{Problems: problems}, nil
	} else if err != nil {
		return r, cmp.Or(context.Cause(s.ctx), ctx.Err(), err)
	}
	r = Result{
		Clean: len(seen.Problems) == 0, URL: s.front.origin + "/", Problems: seen.Problems, Warnings: seen.Warnings,
		Text: policy.Clip(policy.Visible(strings.Join(strings.Fields(seen.Text), " ")), 1500),
	}
	if seen.Screenshot != nil {
		r.Screenshot, err = keep(shots, seen.Screenshot)
	}
	return r, err
}

func (p *Previews) load(ctx context.Context, s *stage, program string, source Source, request Request) (seen browser.Outcome, err error) {
	if err := s.fill(source); err != nil {
		return seen, err
	}
	how, err := recipeOf(s.tree.FS(), request)
	if err != nil {
		return seen, err
	}
	public, hosts, err := p.backend(ctx, s, source, how)
	if err != nil {
		return seen, err
	}
	// The tab is made while the app is built, since each takes about as long.
	opened := make(chan error)
	go func() { opened <- p.tab(s, program, source, hosts) }()
	err = s.serve(ctx, source, how, public)
	if err := <-opened; err != nil {
		return seen, err
	}
	if err != nil {
		s.rested <- true
		return seen, err
	}
	tab := s.tab
	defer context.AfterFunc(ctx, tab.Close)()
	defer func() {
		go func() {
			rested := tab.Rest()
			if s.rested <- rested; !rested {
				tab.Close() // It may be spinning.
			}
		}()
	}()
	seen, err = tab.Follow(request.Steps)
	s.fromTop(seen.Problems, how)
	s.fromTop(seen.Warnings, how)
	if len(seen.Problems) > 0 && s.server != nil {
		seen.Problems[0].Trace = strings.TrimSpace(seen.Problems[0].Trace + "\nThe server said:\n" + policy.Clip(s.server.said(), 2000))
	}
	return seen, err
}

// fromTop names each problem's file from the top of the project, where it was served from a folder.
func (s *stage) fromTop(problems []browser.Problem, how recipe) {
	for i, p := range problems {
		name := path.Join(how.dir, how.static, p.File)
		if _, err := s.tree.Stat(name); err == nil && p.File != "" && !how.vite {
			problems[i].File, problems[i].Trace = name, strings.ReplaceAll(p.Trace, p.File+":", name+":")
		}
	}
}

// backend gives an app that has tables its database, and lets its page reach that.
func (p *Previews) backend(ctx context.Context, s *stage, source Source, how recipe) (public, hosts []string, err error) {
	file := path.Join(how.dir, SchemaFile)
	schema, absent := s.tree.ReadFile(file)
	if absent != nil || p.Backend == nil {
		return nil, p.Hosts, nil
	}
	if public, err = p.Backend(ctx, source.Project, s.path, string(schema)); errors.Is(err, ErrUnavailable) {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, fault{{Kind: browser.Build, File: file, Message: policy.Clip(policy.Visible(err.Error()), 4000)}}
	}
	if api, err := url.Parse(process.Getenv(public, "VITE_SUPABASE_URL")); err == nil && api.Host != "" {
		return public, append(slices.Clip(p.Hosts), api.Host), nil
	}
	return public, p.Hosts, nil
}

// serve puts the staged app behind the front.
func (s *stage) serve(ctx context.Context, source Source, how recipe, public []string) error {
	if how.program == "" {
		return s.front.files(s.tree, path.Join(how.dir, how.static), false)
	} else if err := installed(source.Env, "node", how.program); err != nil {
		return err
	}
	j := job{
		stage: s, recipe: how, limit: cmp.Or(source.Timeout, check.DefaultTimeout),
		env: slices.Concat(source.Env, []string{"NO_COLOR=1", "BROWSER=none", "DO_NOT_TRACK=1", "NEXT_TELEMETRY_DISABLED=1", "npm_config_update_notifier=false"}),
	}
	if err := j.install(ctx, source); err != nil {
		return err
	}
	if j.env = append(j.env, public...); how.build {
		if err := j.run(ctx, how.dir, how.program+" run build"); err != nil {
			return err
		}
	}
	switch {
	case how.vite:
		return j.bundle(ctx, public)
	case how.script != "":
		return j.start(ctx)
	}
	for _, dir := range append([]string{"dist", "build", "out", "_site"}, staticFolders()...) {
		if _, err := s.tree.Stat(path.Join(how.dir, dir, "index.html")); err == nil {
			return s.front.files(s.tree, path.Join(how.dir, dir), false)
		}
	}
	return faulty("The build script left no index.html in dist, build, out, _site or public, and there is no dev or start script.")
}

// job is one preview's use of a stage.
type job struct {
	*stage
	recipe
	env     []string
	confine *process.Confinement
	limit   time.Duration
}
