package mention

import "strings"

// paragraph is the text between two blank lines. A fenced block is never split.
type paragraph struct {
	start, end int
	// prose holds the lines that are in no block of code.
	prose []string
}

// codeIndent is how far a block of code lies to the right of the prose around it.
const codeIndent = 4

func paragraphs(text string) []paragraph {
	var (
		all    []paragraph
		open   bool   // whether the last paragraph goes on
		fence  string // the marks that opened the block being read
		margin int    // the column at which the text of the current list item starts
		at     int
	)
	for line := range strings.Lines(text) {
		start := at
		at += len(line)
		content := strings.TrimSpace(line)
		if content == "" {
			open = open && fence != ""
			continue
		}
		if !open {
			all, open = append(all, paragraph{start: start}), true
		}
		p := &all[len(all)-1]
		p.end = at
		indent, inner := indentation(line), strings.TrimLeft(content, "> ")
		if fence != "" {
			if strings.HasPrefix(inner, fence) && strings.Trim(inner, fence[:1]) == "" {
				fence = ""
			}
			continue
		}
		marker := listMarker(inner)
		if fence = openingFence(inner[marker:]); fence != "" {
			continue
		}
		if indent >= margin+codeIndent && (marker == 0 || margin == 0) {
			continue
		}
		if marker > 0 || indent < margin {
			margin = indent + marker
		}
		p.prose = append(p.prose, line)
	}
	return all
}

func indentation(line string) int {
	blank := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	return len(blank) + strings.Count(blank, "\t")*(codeIndent-1)
}

// listMarker returns the width of a leading "- " or "12. ", or 0.
func listMarker(line string) int {
	marker, _, spaced := strings.Cut(line, " ")
	number := strings.TrimRight(marker, ".)")
	isBullet := marker == "-" || marker == "*" || marker == "+"
	if spaced && (isBullet || number != "" && number != marker && strings.Trim(number, "0123456789") == "") {
		return len(marker) + 1
	}
	return 0
}

// openingFence returns the marks with which line opens a fenced block, or "".
func openingFence(line string) string {
	for _, mark := range []string{"`", "~"} {
		info := strings.TrimLeft(line, mark)
		if length := len(line) - len(info); length >= 3 && (mark == "~" || !strings.Contains(info, "`")) {
			return line[:length]
		}
	}
	return ""
}

// withoutCodeSpans blanks what lies between two equally long runs of backticks. A run with no partner is text.
func withoutCodeSpans(text string) string {
	type run struct{ start, end, partner int }
	var runs []run
	latest := map[int]int{}
	for at := 0; at < len(text); at++ {
		if text[at] != '`' {
			continue
		}
		length := len(text) - at - len(strings.TrimLeft(text[at:], "`"))
		if earlier, ok := latest[length]; ok {
			runs[earlier].partner = len(runs)
		}
		latest[length] = len(runs)
		runs = append(runs, run{start: at, end: at + length})
		at += length
	}
	var kept strings.Builder
	at := 0
	for i := 0; i < len(runs); i++ {
		if partner := runs[i].partner; partner > 0 {
			kept.WriteString(text[at:runs[i].start] + "`")
			at, i = runs[partner].end, partner
		}
	}
	return kept.String() + text[at:]
}
