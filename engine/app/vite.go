package app

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"keel/engine/app/browser"
	"keel/policy"
	"keel/turn/process"
)

// buildsPerBundler bounds what a bundler can leak.
const buildsPerBundler = 50

//go:embed bundler.mjs
var bundlerScript []byte

// bundle has the project's own Vite build the app, in a process that stays, since loading Vite takes longer than a build.
func (j job) bundle(ctx context.Context, public []string) error {
	if j.builds++; !j.bundler.alive() || j.builds > buildsPerBundler {
		if err := j.startBundler(); err != nil {
			return err
		}
	}
	// Its maps then name each file from the top of the project.
	request := struct {
		Out string   `json:"out"`
		Top string   `json:"top"`
		Env []string `json:"env,omitempty"`
	}{filepath.Join(j.out.Name(), "dist"), j.tree.Name(), public}
	_ = json.NewEncoder(j.bundler.stdin).Encode(request) // If it has ended, it has said why.
	var failures []buildError
	select {
	case <-ctx.Done():
		j.bundler.end()
		return ctx.Err()
	case <-j.bundler.ended:
		return j.located("vite build", "stopped", j.bundler.said())
	case answer := <-j.bundler.reports:
		if err := json.Unmarshal([]byte(answer), &failures); err != nil {
			j.bundler.end()
			return faulty("The build gave no result: %.500s", answer)
		}
	}
	if len(failures) == 0 {
		return j.front.files(j.out, "dist", true)
	}
	var problems fault
	for _, failure := range failures {
		problems = append(problems, j.problem(failure))
	}
	return problems
}

func (j job) startBundler() error {
	j.bundler.end()
	script := path.Join(j.dir, "node_modules", ".keel-bundler.mjs") // From there it finds the project's Vite.
	if err := errors.Join(j.tree.MkdirAll(path.Dir(script), 0o777), j.tree.WriteFile(script, bundlerScript, 0o666)); err != nil {
		return err
	}
	requests, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	c := j.spawn(process.Spec{Path: "node", Args: []string{filepath.Join(j.tree.Name(), script)}, Stdin: requests})
	go func() {
		<-c.ended
		requests.Close()
	}()
	c.stdin, j.bundler, j.builds = stdin, c, 1
	return nil
}

// buildError is one error of a build, with as much of its place as the tool gave.
type buildError struct {
	Message string `json:"message"`
	File    string `json:"file"`
	Line    int    `json:"line"`
}

var (
	unresolved = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)resolve (?:import )?['"]([^'"]+)['"] (?:from|in) "?([^"\s]+)`)
	})
	placeInText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\w./@-]+\.[a-z]{2,6})[:(](\d+)`) })
)

// problem gives an error its place in the project, and that line.
func (j job) problem(e buildError) browser.Problem {
	if j.stage == nil { // The packages of a worktree.
		return browser.Problem{Kind: browser.Build, Message: e.Message}
	}
	top := j.tree.Name() + "/"
	p := browser.Problem{Kind: browser.Build, Message: policy.Clip(policy.Visible(strings.TrimSpace(strings.ReplaceAll(e.Message, top, ""))), 3000)}
	source := func(name string) (string, []string) {
		name, _, _ = strings.Cut(strings.TrimPrefix(name, top), "?")
		for _, name := range []string{path.Join(j.dir, name), path.Clean(name)} {
			if data, err := fs.ReadFile(j.tree.FS(), name); err == nil && !strings.Contains(name, "node_modules/") {
				return name, strings.Split(string(data), "\n")
			}
		}
		return "", nil
	}
	var lines []string
	p.File, lines = source(e.File)
	if p.Line = e.Line; p.File == "" {
		for _, match := range placeInText().FindAllStringSubmatch(p.Message, 20) {
			if p.File, lines = source(match[1]); p.File != "" {
				p.Line, _ = strconv.Atoi(match[2])
				break
			}
		}
	}
	// For an import, Vite gives no line, or one of the code that it has already transformed.
	if match := unresolved().FindStringSubmatch(p.Message); match != nil {
		if p.File == "" {
			p.File, lines = source(match[2])
		}
		for i, line := range lines {
			if strings.Contains(line, `'`+match[1]+`'`) || strings.Contains(line, `"`+match[1]+`"`) {
				p.Line, p.Message = i+1, policy.Headline(p.Message, 500)
				break
			}
		}
	}
	if p.Line < 1 || p.Line > len(lines) {
		p.Line = 0
	} else {
		p.Trace = fmt.Sprintf("%s:%d  %s", p.File, p.Line, policy.Headline(lines[p.Line-1], 160))
	}
	return p
}

// located is the failure of a command, at the first place in the project that its output names.
func (j job) located(command, outcome, output string) error {
	return fault{j.problem(buildError{Message: fmt.Sprintf("`%s` %s.\n%s", command, outcome, output)})}
}
