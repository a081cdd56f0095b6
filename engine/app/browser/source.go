package browser

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/chromedp/cdproto/runtime"
	"github.com/go-sourcemap/sourcemap"

	"keel/config/pattern"
	"keel/policy"
)

const (
	maxScriptBytes = 64 << 20
	maxFrames      = 30
	tracedFrames   = 5
)

// frame is a place in a script as it was served. Lines count from 1 and columns from 0, as source maps have it.
type frame struct {
	url          string
	line, column int
}

func framesOf(stack *runtime.StackTrace) (frames []frame) {
	if stack != nil {
		for _, f := range stack.CallFrames {
			frames = append(frames, frame{f.URL, int(f.LineNumber) + 1, int(f.ColumnNumber)})
		}
	}
	return frames
}

var stackLine = pattern.Lazy(`\n {4}at (?:[^\n]*?(https?://\S+):(\d+):(\d+)\)?|[^\n]*)`)

// splitStack parts an error's text into its message and its frames.
func splitStack(text string) (message string, frames []frame) {
	text = policy.Clip(text, 32<<10)
	for _, match := range stackLine().FindAllStringSubmatch(text, maxFrames) {
		line, _ := strconv.Atoi(match[2]) // A frame with no place maps to none.
		column, _ := strconv.Atoi(match[3])
		frames = append(frames, frame{match[1], line, column - 1})
	}
	return strings.TrimSpace(stackLine().ReplaceAllString(text, "")), frames
}

// located returns the problems, each with its place in the app's own source.
func (l *log) located(ctx context.Context) (problems, warnings []Problem) {
	l.mu.Lock()
	all := slices.Clone(l.problems)
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 4*patience)
	defer cancel()
	s := sources{l.origin, map[string]script{}}
	for _, p := range all {
		var trace []string
		for _, f := range p.frames[:min(len(p.frames), maxFrames)] {
			file, line, code := s.place(ctx, f)
			entry := strings.TrimSpace(fmt.Sprintf("%s:%d  %s", file, line, policy.Headline(code, 160)))
			if file == "" || len(trace) == tracedFrames || slices.Contains(trace, entry) {
				continue
			}
			if trace = append(trace, entry); p.File == "" {
				p.File, p.Line = file, line
			}
		}
		if p.Trace = strings.Join(trace, "\n"); p.warning {
			warnings = append(warnings, p)
		} else {
			problems = append(problems, p)
		}
	}
	return problems, warnings
}

// sources reads scripts and their maps from the page's own server, and from no other.
type sources struct {
	origin  string
	scripts map[string]script
}

type script struct {
	text   string
	mapped *sourcemap.Consumer
}

// place returns no file for a frame in a package or in generated code.
func (s sources) place(ctx context.Context, f frame) (file string, line int, code string) {
	if !strings.HasPrefix(f.url, s.origin+"/") || strings.Contains(f.url, "/node_modules/") {
		return "", 0, ""
	}
	loaded, known := s.scripts[f.url]
	if !known {
		loaded = s.load(ctx, f.url)
		s.scripts[f.url] = loaded
	}
	source, line, text := f.url, f.line, loaded.text
	if loaded.mapped != nil {
		source, _, line, _, _ = loaded.mapped.Source(f.line, f.column)
		text = loaded.mapped.SourceContent(source)
	}
	address, err := url.Parse(source)
	if err != nil || source == "" || strings.Contains(source, "/node_modules/") || strings.Contains(source, "/@") {
		return "", 0, ""
	}
	if file = address.Path; strings.HasSuffix(file, "/") {
		file += "index.html"
	}
	if lines := strings.SplitN(text, "\n", line+1); line > 0 && line <= len(lines) {
		code = lines[line-1]
	}
	return policy.Headline(strings.TrimPrefix(path.Clean(file), "/"), 300), line, code
}

func (s sources) load(ctx context.Context, address string) script {
	text := s.get(ctx, address)
	const marker = "//# sourceMappingURL="
	at := bytes.LastIndex(text, []byte(marker))
	if at < 0 {
		return script{text: string(text)}
	}
	reference, _, _ := strings.Cut(string(text[at+len(marker):]), "\n")
	reference = strings.TrimSpace(reference)
	var data []byte
	if _, encoded, inline := strings.Cut(reference, ";base64,"); inline {
		data, _ = base64.StdEncoding.DecodeString(encoded)
	} else if base, err := url.Parse(address); err == nil {
		if whole, err := base.Parse(reference); err == nil {
			address, data = whole.String(), s.get(ctx, whole.String())
		}
	}
	mapped, _ := sourcemap.Parse(address, data) // Without a map, the served line has to do.
	return script{string(text), mapped}
}

func (s sources) get(ctx context.Context, address string) []byte {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || !strings.HasPrefix(address, s.origin+"/") {
		return nil
	}
	// A transport by itself follows no redirect, which could lead anywhere.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxScriptBytes))
	return data
}
