package roadmap

import (
	"cmp"
	"strings"

	"keel/policy"
)

// Blocker is something that has to be settled before a task is claimed.
type Blocker struct {
	// Names is as it was typed, and Task is the one task that it names, if there is one.
	Names  string `json:"names"`
	Task   string `json:"task,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Cleared says that it is ticked, or that its task is done.
	Cleared bool `json:"cleared,omitempty"`
	Line    int  `json:"line"`
}

// readBody collects the blockers, and returns the first heading that is not theirs.
func (t *Task) readBody(body []line) (title string) {
	// section is the level of the blockers' heading while the lines are under it.
	section, closer := 0, ""
	for i, l := range body {
		text := trim(l.text)
		if closer != "" {
			if strings.HasPrefix(text, closer) || closer == "-->" && strings.Contains(text, closer) {
				closer = ""
			}
			continue
		}
		if closer = closerOf(text); closer != "" {
			if section > 0 && closer != "-->" {
				t.fault(l.number, "a code block among the blockers is not read: list them as `- [ ] 02-store.md — why`")
			}
			continue
		}
		text, _, _ = strings.Cut(text, "<!--")
		level, heading := headingAt(body[i:], text)
		item, isItem := listItem(text)
		label, rest, _ := strings.Cut(cmp.Or(heading, text), ":")
		label, _, _ = strings.Cut(label, "(")
		switch {
		case !isItem && keys().meaning(label) == "blockers":
			section = cmp.Or(level, 6)
			for ref := range strings.SplitSeq(rest, ",") {
				t.addBlocker(l.number, ref)
			}
		case level > 0 && (section == 0 || level <= section):
			section, title = 0, cmp.Or(title, heading)
		case section == 0 || level > 0 || saysNone(text) || strings.HasSuffix(text, ":") && !isItem:
		case isItem:
			t.addBlocker(l.number, item)
		case indentOf(l.text) == "" || len(t.Blockers) == 0:
			t.fault(l.number, "%.60q is among the blockers but is not one: write `- [ ] 02-store.md — why`, or put it under another heading", text)
		}
	}
	if closer != "" {
		t.fault(body[len(body)-1].number, "the file ends inside a code block or a comment, which may hide blockers: close it with %s", closer)
	}
	return title
}

// closerOf returns what ends the code block or the comment that a line opens, or "".
func closerOf(text string) string {
	for _, mark := range []string{"`", "~"} {
		if info := strings.TrimLeft(text, mark); len(text)-len(info) >= 3 && !strings.Contains(info, mark) {
			return text[:len(text)-len(info)]
		}
	}
	if strings.HasPrefix(text, "<!--") && !strings.Contains(text, "-->") {
		return "-->"
	}
	return ""
}

// headingAt reads the first of the lines as a heading, marked or underlined. Any other has level 0.
func headingAt(lines []line, text string) (level int, heading string) {
	if rest := strings.TrimLeft(text, "#"); rest != text {
		return len(text) - len(rest), trim(strings.TrimSuffix(trim(rest), " "+text[:len(text)-len(rest)]))
	}
	if _, isItem := listItem(text); len(lines) > 1 && text != "" && !isItem {
		for i, mark := range []string{"=", "-"} {
			if under := trim(lines[1].text); len(under) >= 3 && strings.Trim(under, mark) == "" {
				return i + 1, text
			}
		}
	}
	return 0, ""
}

// listItem strips the bullet or the number of a list's item.
func listItem(text string) (item string, ok bool) {
	marks := []string{"-", "*", "+", "•", "–", "—"}
	rest := strings.TrimLeft(text, "0123456789")
	if rest != text {
		marks = []string{".", ")"}
	}
	for _, mark := range marks {
		if item, ok := strings.CutPrefix(rest, mark); ok && (indentOf(item) != "" || strings.HasPrefix(item, "[")) {
			return trim(item), true
		}
	}
	_, _, boxed := tickBox(text)
	return text, boxed
}

func tickBox(item string) (rest string, ticked, boxed bool) {
	if box, rest, closed := strings.Cut(item, "]"); closed && strings.HasPrefix(box, "[") {
		if mark := strings.ToLower(trim(box[1:])); mark == "" || mark == "x" || mark == "✓" || mark == "✔" {
			return trim(rest), mark != "", true
		}
	}
	return item, false, false
}

func (t *Task) addBlocker(number int, item string) {
	item, ticked, _ := tickBox(strings.Join(strings.Fields(policy.Headline(item, 600)), " "))
	names, reason := item, ""
	for _, dash := range []string{"—", "–", "--", " - ", ": "} {
		if before, _, found := strings.Cut(names, dash); found {
			names, reason = before, item[len(before)+len(dash):]
		}
	}
	if _, target, isLink := strings.Cut(names, "]("); isLink {
		target, names, _ = strings.Cut(target, ")")
		names = strings.ReplaceAll(target, "%20", " ") + names
	}
	if saysNone(names) {
		return
	}
	t.Blockers = append(t.Blockers, Blocker{
		Names: policy.Headline(strings.Trim(names, " `*\"'“”[]<>.,;"), 300), Reason: policy.Headline(reason, 300), Cleared: ticked, Line: number,
	})
}
