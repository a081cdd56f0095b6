package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"keel/policy"
	"keel/turn/process"
)

// A page gathers lines up to the size of a result.
type page struct {
	strings.Builder
	// limit leaves room for a last line that says how to go on.
	limit int
}

func (t *Turn) page() *page { return &page{limit: t.resultBytes() - 200} }

// add reports whether the line fitted. The first always does, if only in part.
func (p *page) add(line string) bool {
	if p.Len() > 0 && p.Len()+len(line) > p.limit {
		return false
	}
	p.WriteString(policy.Clip(line, p.limit))
	return true
}

type readIn struct {
	Path string `json:"path"`
	Line int    `json:"line,omitempty" jsonschema:"First line to show."`
}

func (t *Turn) readFile(_ context.Context, in readIn) (string, error) {
	text, err := t.text(in.Path)
	if err != nil {
		return "", err
	}
	shown, number := t.page(), 0
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if number++; number >= in.Line && !shown.add(line) {
			return fmt.Sprintf("%s[the file goes on: read it from line %d]", shown, number), nil
		}
	}
	return cmp.Or(shown.String(), fmt.Sprintf("[the file has %d lines]", number)), nil
}

type listIn struct {
	Glob string `json:"glob,omitempty" jsonschema:"Such as *.go or src/**"`
}

func (t *Turn) listFiles(ctx context.Context, in listIn) (string, error) {
	paths, err := t.matching(ctx, in.Glob)
	shown := t.page()
	for i, name := range paths {
		if !shown.add(name + "\n") {
			return fmt.Sprintf("%s[and %d more: narrow the glob]", shown, len(paths)-i), nil
		}
	}
	return cmp.Or(shown.String(), "[no file matches]"), err
}

// matching lists the files that a glob names, or that lie in a folder that it names. One with no slash holds at any depth.
func (t *Turn) matching(ctx context.Context, glob string) ([]string, error) {
	glob = strings.Trim(path.Clean("/"+strings.TrimPrefix(glob, t.Dir)), "/")
	if !strings.Contains(glob, "/") {
		glob = "**/" + cmp.Or(glob, "*")
	}
	wildcards := strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`, `\{`, `(`, `,`, `|`, `\}`, `)`)
	pattern, err := regexp.Compile("^(" + wildcards.Replace(regexp.QuoteMeta(glob)) + ")(/|$)")
	if err != nil {
		return nil, errors.New("the glob's braces do not match")
	}
	paths, err := t.paths(ctx)
	return slices.DeleteFunc(paths, func(name string) bool { return !pattern.MatchString(name) }), err
}

type searchIn struct {
	Pattern string `json:"pattern"`
	Glob    string `json:"glob,omitempty"`
}

func (t *Turn) search(ctx context.Context, in searchIn) (string, error) {
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return "", err
	}
	paths, err := t.matching(ctx, in.Glob)
	shown := t.page()
	for _, name := range paths {
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		text, _ := t.text(name) // What is no text has no lines.
		number := 0
		for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
			line, number = strings.TrimRight(line, "\r\n"), number+1
			if pattern.MatchString(line) && !shown.add(fmt.Sprintf("%s:%d:%s\n", name, number, policy.Headline(line, 200))) {
				return shown.String() + "[more lines match: narrow the pattern or the glob]", nil
			}
		}
	}
	return cmp.Or(shown.String(), "[no line matches]"), err
}

func (t *Turn) writeFile(_ context.Context, file File) (_ string, err error) {
	if file.Path, err = t.local(file.Path); err == nil {
		err = t.store(file)
	}
	if err != nil {
		return "", err
	}
	return "Saved.", nil
}

type editIn struct {
	Path string `json:"path"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

func (t *Turn) editFile(ctx context.Context, in editIn) (string, error) {
	text, err := t.text(in.Path)
	if err != nil {
		return "", err
	}
	in.Old, in.New = endLinesAs(text, in.Old), endLinesAs(text, in.New)
	switch count := strings.Count(text, in.Old); {
	case in.Old == "":
		return "", errors.New("old is empty: give the text to replace, or use write_file")
	case count == 0:
		return "", errors.New("old is not in the file: read the file, and copy the text exactly")
	case count > 1:
		return "", fmt.Errorf("old occurs %d times: add the lines around the one that you mean", count)
	}
	return t.writeFile(ctx, File{in.Path, strings.Replace(text, in.Old, in.New, 1)})
}

// endLinesAs gives text the line ends of a file that has only CRLF, since models write LF.
func endLinesAs(file, text string) string {
	if lines := strings.Count(file, "\n"); lines == 0 || strings.Count(file, "\r\n") < lines {
		return text
	}
	return strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace(text)
}

type shellIn struct {
	Command string `json:"command"`
	Seconds int    `json:"timeout_s,omitempty" jsonschema:"Default 600."`
}

func (t *Turn) shell(ctx context.Context, in shellIn) (string, error) {
	const day = 24 * 60 * 60 // The turn's own limit comes first.
	output := &process.Excerpt{Limit: 2 * longestResult}
	child := process.Shell(in.Command)
	child.Stdout, child.Stderr, child.Timeout = output, output, time.Duration(cmp.Or(min(max(in.Seconds, 0), day), 600))*time.Second
	exit, err := t.Host.Run(ctx, child)
	switch {
	case err != nil:
	case exit.TimedOut:
		err = fmt.Errorf("the command was stopped after %s", child.Timeout)
	case exit.Code != 0:
		err = fmt.Errorf("exit status %d", exit.Code)
	}
	return output.String(), err
}
