package app

import (
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/pflag"

	"keel/engine/app/browser"
	"keel/policy"
)

const maxSteps = 50

// Request says which app of a project to preview, and what to do in it.
type Request struct {
	// Dir is the app's folder, from the project's top.
	Dir string
	// Script names a script of package.json that serves the app, in place of keel's own choice.
	Script string
	Steps  []browser.Step
}

// Flags declares a request's options, which `keel preview` and the check of that name share. The steps keep their order.
func (r *Request) Flags(flags *pflag.FlagSet) {
	flags.StringVar(&r.Dir, "dir", "", "the app's `folder`, from the top of the project")
	flags.StringVar(&r.Script, "script", "", "serve it with this `script` of package.json")
	for _, step := range [][2]string{
		{"open", "go to a `path` of the app"},
		{"click", "click what has this `text` or label, or else this CSS selector"},
		{"type", "fill in a field, named by its label, placeholder or selector: `FIELD=TEXT`"},
		{"press", "press a `key`, such as Enter"},
		{"expect", "the page must show this `text`"},
		{"absent", "the page must not show this `text`"},
	} {
		flags.Func(step[0], step[1], func(argument string) error { return r.Add(step[0], argument) })
	}
}

// Add appends a step.
func (r *Request) Add(action, argument string) error {
	step, err := browser.ParseStep(action, argument)
	if r.Steps = append(r.Steps, step); len(r.Steps) > maxSteps || len(argument) > 10_000 {
		return fmt.Errorf("a preview takes at most %d steps, each of at most 10,000 bytes", maxSteps)
	}
	return err
}

// Validate refuses a folder outside the project.
func (r Request) Validate() error {
	if !filepath.IsLocal(path.Clean(r.Dir)) {
		return fmt.Errorf("the folder %q lies outside the project: give a path from its top", r.Dir)
	}
	return nil
}

// ParseCheck reads a check such as `keel preview --click Add --expect Saved`. For any other command, ours is false.
func ParseCheck(command string) (r Request, ours bool, err error) {
	if !policy.IsBrowserCheck(command) {
		return r, false, nil
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	r.Flags(flags)
	words, err := shellquote.Split(command)
	if err == nil {
		err = flags.Parse(words[2:])
	}
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("%q is no option. Quote a text that has spaces, and give any other command as a check of its own", flags.Arg(0))
	}
	if err = errors.Join(err, r.Validate()); err != nil {
		err = fmt.Errorf("the check `%.200s` cannot be read: %w (see `keel preview --help`)", command, err)
	}
	return r, true, err
}
