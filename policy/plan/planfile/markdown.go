package planfile

import (
	"fmt"
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"keel/config/pattern"
	"keel/policy"
)

// anyCase is every pattern of a plan's files, in which letter case never matters.
func anyCase(expression string) func() *regexp.Regexp { return pattern.Lazy("(?i)" + expression) }

// span is code in a line. Each form ends at the next opener of its kind, so that those left open cost no second scan.
const span = "(?:``.+?``|`[^`]+`|<code>(?:[^<]|<br>)*</code>)"

var (
	codeSpan = anyCase(span)
	entity   = anyCase(`&#?\w+;|<br ?/?>`)
	// keyword is what the parser looks for in the middle of a line.
	keyword = anyCase(`(status|countermeasure|check|shape)[*_\s]*:`)
	// opener is the rest of what would start markup, or read as a requirement's date.
	opener = anyCase(`&#?\w+;|\]\(|\d{4}-\d\d-\d\d *\)`)
)

// lines splits a file into its lines, whatever saved it.
func lines(data []byte) []string {
	text, _ := policy.Decode(data)
	return strings.Split(text, "\n")
}

// escape makes text one line that shows as typed, and that neither Markdown nor Parse takes for structure.
// It uses character references, since other readers of PLAN.md split rows at a pipe even after a backslash.
func escape(text string) string {
	special := map[int]bool{}
	for _, at := range keyword().FindAllStringIndex(text, -1) {
		special[at[1]-1] = true
	}
	for _, at := range opener().FindAllStringIndex(text, -1) {
		special[at[1]-1] = text[at[0]] != '&'
		special[at[0]] = text[at[0]] == '&'
	}
	write := func(reserved string) string {
		var b strings.Builder
		for i, r := range text {
			switch {
			case r == '\n':
				b.WriteString("<br>")
			case special[i], strings.ContainsRune(reserved, r), !unicode.IsPrint(r),
				i == 0 && !unicode.IsLetter(r) && !unicode.IsDigit(r), i == len(text)-1 && r == ' ':
				fmt.Fprintf(&b, "&#%d;", r)
			default:
				b.WriteRune(r)
			}
		}
		return b.String()
	}
	if write(`|<\`) == text {
		return text
	}
	return write("|<\\`") // A code span would show the references themselves.
}

func unescape(text string) string {
	return entity().ReplaceAllStringFunc(strings.TrimSpace(text), func(e string) string {
		if e[0] == '<' {
			return "\n"
		} else if n, err := strconv.ParseInt(strings.Trim(e, "&#;"), 10, 32); err == nil && e[1] == '#' {
			return string(rune(n))
		}
		return html.UnescapeString(e)
	})
}

// fitsSpan reports whether text survives between backticks, outside a table.
func fitsSpan(text string) bool {
	odd := func(r rune) bool { return r == '`' || !unicode.IsPrint(r) }
	return text != "" && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, odd) && !keyword().MatchString(text)
}

// code writes a command or a path.
func code(text string) string {
	if fitsSpan(text) && !strings.Contains(text, "|") && !strings.EqualFold(text, "rubric") {
		return "`" + text + "`"
	}
	return "<code>" + escape(text) + "</code>"
}

func codes(texts []string) string {
	written := make([]string, len(texts))
	for i, text := range texts {
		written[i] = code(text)
	}
	return strings.Join(written, ", ")
}

// spans reads the commands or paths in text.
func spans(text string) (found []string) {
	for _, s := range codeSpan().FindAllString(text, -1) {
		if s[0] == '<' {
			found = append(found, unescape(s[len("<code>"):len(s)-len("</code>")]))
		} else {
			found = append(found, strings.TrimSpace(strings.Trim(s, "`")))
		}
	}
	return found
}

// words is the letters and digits of text, in small letters, with one space between words.
func words(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), " ")
}

// begins reports whether the words of text start with one of the phrases.
func begins(text string, phrases ...string) bool {
	text = words(text) + " "
	for _, phrase := range phrases {
		if strings.HasPrefix(text, phrase+" ") {
			return true
		}
	}
	return false
}

// none reports whether a cell says that it has nothing.
func none(cell string) bool {
	w := words(cell)
	return !strings.ContainsAny(cell, "`<") && (w == "" || w == "none" || w == "n a")
}

// number reads a task's number, or gives "".
func number(text string) string {
	n, err := strconv.ParseUint(strings.TrimRight(strings.TrimLeft(text, "#*_~` "), ".*_~` "), 10, 32)
	if err != nil {
		return ""
	}
	return strconv.FormatUint(n, 10)
}
