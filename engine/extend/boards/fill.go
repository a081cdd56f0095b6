package boards

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"

	"keel/config/scrub"
	"keel/policy/board"
)

// values holds what each key stands for.
type values map[string]board.Value

// fill replaces each placeholder once, with what write makes of its value. write also gets the template's text before it.
func (v values) fill(template string, write func(before string, value board.Value) string) string {
	var filled strings.Builder
	for _, piece := range board.Pieces(template) {
		if filled.WriteString(piece.Text); piece.Key != "" {
			filled.WriteString(write(piece.Text, v[piece.Key]))
		}
	}
	return filled.String()
}

func (v values) escaped(template string, escape func(string) string) string {
	return v.fill(template, func(_ string, value board.Value) string { return escape(value.Text) })
}

func (v values) plain(template string) string { return v.escaped(template, strings.Clone) }

// percent leaves no character that means anything in a path, a query or a form.
func percent(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func (v values) url(template string) (string, error) {
	origin, rest := board.SplitURL(template)
	end := strings.IndexAny(rest+"?", "?#")
	segments := strings.Split(rest[:end], "/")
	for i, segment := range segments {
		if segments[i] = v.escaped(segment, percent); segments[i] != segment && slices.Contains([]string{"", ".", ".."}, segments[i]) {
			return "", fmt.Errorf("%s came to %q, which would make it another path: give a value", segment, segments[i])
		}
	}
	// Only a choice can be in the origin, so the board lists every host that this can name.
	address := v.plain(origin) + strings.Join(segments, "/") + v.escaped(rest[end:], percent)
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", fmt.Errorf("%s does not come to an http or https URL with a plain host", template)
	}
	return address, nil
}

// looksLikeJSON reports whether a template opens an object or a list.
func looksLikeJSON(template string) bool {
	opening := strings.TrimSpace(board.Pieces(template)[0].Text)
	return strings.HasPrefix(opening, "{") || strings.HasPrefix(opening, "[")
}

// document fills a body by its media type. It is JSON if none is given and it looks so.
func (v values) document(template, mediaType string) (string, error) {
	switch mediaType = strings.ToLower(mediaType); {
	case template == "":
		return "", nil
	case strings.Contains(mediaType, "ndjson"):
		return v.json(template), nil
	case strings.Contains(mediaType, "json"), mediaType == "" && looksLikeJSON(template):
		filled := v.json(template)
		if !json.Valid([]byte(filled)) {
			return "", errors.New("it is not valid JSON once it is filled in: mend the board, or give the request a Content-Type")
		}
		return filled, nil
	case strings.Contains(mediaType, "x-www-form-urlencoded"):
		return v.escaped(template, percent), nil
	case strings.Contains(mediaType, "xml"), strings.Contains(mediaType, "html"):
		return v.escaped(template, html.EscapeString), nil
	case strings.Contains(mediaType, "multipart") && len(board.Pieces(template)) > 1:
		return "", errors.New("a field could forge a part of a multipart body: send a form or JSON")
	}
	return v.plain(template), nil
}

// json makes a value part of the string that it stands in, and outside one a whole value.
func (v values) json(template string) string {
	quoted, escaping := false, false
	return v.fill(template, func(before string, value board.Value) string {
		for _, c := range before {
			quoted, escaping = quoted != (c == '"' && !escaping), c == '\\' && !escaping
		}
		text, _ := json.Marshal(value.Text)
		switch {
		case escaping:
			return "\n" // A backslash before it would swallow the value's own, so the body is made invalid.
		case quoted:
			return string(text[1 : len(text)-1])
		case value.Literal:
			return cmp.Or(value.Text, "null")
		}
		return string(text)
	})
}

// args makes each template one argument, and none an option that the board did not write.
func (v values) args(templates []string) (args []string, err error) {
	for i, template := range templates {
		arg, first := v.plain(template), board.Pieces(template)[0]
		if arg != template && scrub.Text(arg) != arg {
			return nil, fmt.Errorf("%s holds a secret, and any process can read a command line: pass it in env", template)
		} else if first.Text == "" && strings.HasPrefix(arg, "-") && !v[first.Key].Chosen && !v[first.Key].Literal && !slices.Contains(templates[:i], "--") {
			return nil, fmt.Errorf("%s starts with a dash, and would be read as an option: change the value, or put -- before it in the board", template)
		}
		args = append(args, arg)
	}
	return args, nil
}
