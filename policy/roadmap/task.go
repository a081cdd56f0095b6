package roadmap

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"keel/policy"
)

// Task is one file of the roadmap.
type Task struct {
	// ID is the file's path under TASKS/, without its extension.
	ID       string    `json:"task"`
	File     string    `json:"file"`
	Title    string    `json:"title"`
	Status   Status    `json:"status,omitempty"`
	Priority Priority  `json:"priority"`
	Blockers []Blocker `json:"blockers,omitempty"`
	// Problems bar a claim, since the file may not mean what was read.
	Problems []Problem `json:"problems,omitempty"`
	body     string
}

// Problem is something wrong with the roadmap's format. Line is 0 if it is a whole file's or folder's.
type Problem struct {
	File  string `json:"file"`
	Line  int    `json:"line,omitempty"`
	Cause string `json:"cause"`
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Cause
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Cause)
}

func (t *Task) fault(line int, format string, args ...any) {
	const most = 20
	if len(t.Problems) < most {
		t.Problems = append(t.Problems, Problem{t.File, line, fmt.Sprintf(format, args...)})
	}
}

// line is one line of a file, without its ending. It starts at that offset.
type line struct {
	text           string
	number, offset int
}

func linesOf(text string) (lines []line) {
	for offset := 0; offset < len(text); {
		length := strings.IndexAny(text[offset:], "\r\n")
		if length < 0 {
			length = len(text) - offset
		}
		lines = append(lines, line{text[offset : offset+length], len(lines) + 1, offset})
		if offset += length + 1; strings.HasPrefix(text[offset-1:], "\r\n") {
			offset++
		}
	}
	return lines
}

func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

// split finds the front matter. cause says why there is none, at that line.
func split(lines []line) (front, body []line, at int, cause string) {
	rule := func(l line) bool {
		text := trim(l.text)
		return len(text) >= 3 && strings.Trim(text, "-–—") == ""
	}
	for len(lines) > 0 && trim(lines[0].text) == "" {
		lines = lines[1:]
	}
	if len(lines) == 0 || !rule(lines[0]) {
		return nil, lines, 1, "there is no front matter: start the file with the three lines ---, status: free, ---"
	}
	for i, l := range lines[1:] {
		if rule(l) || trim(l.text) == "..." {
			return lines[1 : i+1], lines[i+2:], lines[0].number, ""
		}
	}
	return nil, lines[1:], lines[0].number, "the front matter does not end: add a line --- after its last key"
}

// IDOf is the id of the task in that file.
func IDOf(file string) string {
	return strings.TrimSuffix(strings.TrimPrefix(file, Folder+"/"), path.Ext(file))
}

// Parse reads one task. file is its path from the repository's top. Its blockers are not yet looked up.
func Parse(file string, data []byte) Task {
	t := Task{ID: IDOf(file), File: file, Priority: Medium}
	data, _, _ = transform.Bytes(utf.BOMOverride(encoding.Nop.NewDecoder()), data) // These decoders cannot fail.
	text := string(data)
	lines := linesOf(text)
	for _, l := range lines {
		if !utf8.ValidString(l.text) || strings.ContainsRune(l.text, 0) {
			t.fault(l.number, "this is not UTF-8: save the file as UTF-8")
			break
		}
	}
	front, body, at, cause := split(lines)
	if cause != "" {
		t.fault(at, "%s", cause)
	} else if seen := t.readFront(front); seen["status"] == 0 {
		t.fault(at, "the front matter has no status (estado): add one of %s", statuses())
	}
	heading := t.readBody(body)
	t.Title = strings.Join(strings.Fields(policy.Headline(cmp.Or(t.Title, heading, path.Base(t.ID)), 200)), " ")
	if len(body) > 0 {
		t.body = text[body[0].offset:]
	}
	return t
}

// Text is all that follows the front matter.
func (t Task) Text() string {
	return strings.TrimSpace(policy.Visible(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(t.body)))
}

// readFront takes `key: value` lines, and not strict YAML, which would refuse a colon in a title.
// It returns the line of each key that it knows.
func (t *Task) readFront(front []line) map[string]int {
	seen, key, indent := map[string]int{}, "", ""
	for _, l := range front {
		text := trim(l.text)
		if text == "" || text[0] == '#' {
			continue
		}
		if len(seen) == 0 {
			indent = indentOf(l.text)
		}
		item, isItem := listItem(text)
		name, value, isPair := strings.Cut(text, ":")
		// What is nested under a key belongs to it, but a line that is merely out of step does not.
		if nested := len(indentOf(l.text)) > len(indent); isItem || nested && (key == "" || keys().meaning(name) == "" || !isPair) {
			switch key {
			case "blockers":
				t.addBlocker(l.number, item)
			case "title":
				t.Title = trim(strings.Trim(t.Title, ">|-") + " " + text)
			case "status", "priority":
				t.fault(l.number, "%s takes one word, on its own line", key)
			}
			continue
		}
		if key = keys().meaning(name); !isPair {
			t.fault(l.number, "%.60q is not `key: value`", text)
			key = ""
		} else if seen[key] != 0 && key != "" {
			t.fault(l.number, "%s is given twice, first on line %d: keep one", key, seen[key])
		} else {
			seen[key] = l.number
			t.set(l.number, key, trim(value))
		}
	}
	return seen
}

func indentOf(text string) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, unicode.IsSpace))]
}

func (t *Task) set(number int, key, value string) {
	word, _, _ := strings.Cut(value, "#")
	switch key {
	case "title":
		t.Title = unquoted(value)
	case "status":
		if t.Status = Status(statuses().meaning(word)); t.Status == "" {
			t.fault(number, "the status %.60q is not one of %s", value, statuses())
		}
	case "priority":
		if priority := priorities().meaning(word); priority != "" {
			t.Priority = Priority(priority)
		} else if fold(word) != "" {
			t.fault(number, "the priority %.60q is not one of %s", value, priorities())
		}
	case "blockers":
		for ref := range strings.SplitSeq(strings.Trim(trim(word), "[]"), ",") {
			t.addBlocker(number, ref)
		}
	}
}

func unquoted(text string) string {
	for _, quotes := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}} {
		inner, opens := strings.CutPrefix(text, quotes[0])
		if inner, closes := strings.CutSuffix(inner, quotes[1]); opens && closes {
			return strings.NewReplacer(`\"`, `"`, `\\`, `\`, "''", "'").Replace(inner)
		}
	}
	return text
}
