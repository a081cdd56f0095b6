package planfile

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"keel/policy/plan"
)

var (
	statusLine  = anyCase(`plan\s+status[*_\s]*:(.*)`)
	headingLine = anyCase(`^(?:(#{1,6})\s*([^#\s].*)|\*\*([^*]+)\*\*:?)$`)
	bulletLine  = anyCase(`^(?:[-*+•]|\d+[.)])(?:\s+|$)(.*)`)
	lastComment = anyCase("\\s*<!--[^`]*-->$")
)

// parser sorts a file's lines into tables and list items, and then reads those.
type parser struct {
	File
	errors Problems

	tables []*table
	items  []*item
	// objective is that section's lines, and statuses what each status line says.
	objective, statuses []string

	// The next line is in this section, whose heading has that depth, and may continue the open item.
	section section
	depth   int
	open    *item
}

// item is a bullet with the lines that continue it.
type item struct {
	line    int
	section section
	lines   []string
}

// Parse reads a PLAN.md. An error is a [Problems]; Approved is valid even then.
func Parse(name string, text []byte) (File, error) {
	p := parser{File: File{Name: name}}
	if len(text) > MaxBytes {
		p.fail(0, "it is larger than %d MB: move finished work to %s", MaxBytes>>20, ArchiveName)
		return p.File, p.errors
	}
	p.gather(p.visible(lines(text)))
	if p.readTables(); len(p.Rows) > 0 {
		p.readItems()
	}
	if len(p.errors) > 0 {
		return File{Name: name, Approved: p.Approved}, p.errors.err()
	}
	ids := map[string]string{}
	for _, r := range p.Rows {
		ids[r.Number] = r.Node.ID
	}
	for i := range p.Rows {
		r := &p.Rows[i]
		for _, need := range r.Needs {
			r.Node.Needs = append(r.Node.Needs, cmp.Or(ids[need], need))
		}
		if !r.Removed {
			p.Plan.Nodes = append(p.Plan.Nodes, r.Node)
		}
	}
	p.Plan.Objective = unescape(strings.Join(p.objective, "\n"))
	return p.File, nil
}

func (p *parser) fail(line int, format string, args ...any) {
	p.errors.add(p.Name, line, format, args...)
}

// visible trims the lines, and blanks those of comments and code blocks.
func (p *parser) visible(lines []string) []string {
	closer, opened, readable := "", 0, true
	for i, line := range lines {
		if readable && (!utf8.ValidString(line) || strings.ContainsRune(line, 0)) {
			readable = false
			p.fail(i+1, "it is not UTF-8 text: save the file as UTF-8")
		}
		line = strings.TrimSpace(strings.ReplaceAll(line, "\u00a0", " "))
		if closer == "" && strings.HasPrefix(line, "<!--") {
			closer, opened = "-->", i+1
		}
		fence := line[:len(line)-len(strings.TrimLeft(line, "`~"))]
		switch lines[i] = ""; {
		case closer == "-->":
			if _, rest, closed := strings.Cut(line, closer); closed {
				closer, lines[i] = "", strings.TrimSpace(rest)
			}
		case closer != "":
			if line == fence && strings.HasPrefix(line, closer) {
				closer = ""
			}
		case len(fence) >= 3 && !strings.Contains(line[len(fence):], fence):
			closer, opened = fence, i+1
		case strings.HasSuffix(line, "-->"):
			lines[i] = lastComment().ReplaceAllString(line, "")
		default:
			lines[i] = line
		}
	}
	if closer != "" {
		p.fail(opened, "this hides the rest of the file: close it with %s", closer)
	}
	return lines
}

// gather takes the tables' lines, and passes on the rest.
func (p *parser) gather(lines []string) {
	var open *table
	inTable := false
	for i, line := range lines {
		isHeader := strings.Contains(line, "|") && i+1 < len(lines) && isRule(lines[i+1]) && !isRule(line)
		isRow := strings.HasPrefix(line, "|") || inTable && strings.Contains(line, "|") && !bulletLine().MatchString(line)
		if inTable = isHeader || isRow; !inTable {
			if p.takeText(i+1, line); line != "" {
				open = nil // People leave blank lines between rows, so only text ends a table.
			}
			continue
		}
		if isHeader = isHeader || open == nil && number(cells(line, 0)[0]) == ""; isHeader || open == nil {
			open = &table{line: i + 1}
			p.tables = append(p.tables, open)
		}
		if p.open = nil; isHeader {
			open.header = cells(line, 0)
		} else if !isRule(line) {
			open.rows = append(open.rows, tableRow{i + 1, line})
		}
	}
	p.Approved = len(p.statuses) > 0 && !slices.ContainsFunc(p.statuses, func(status string) bool {
		return !begins(status, "approved") || strings.Contains(strings.ToLower(status), "draft")
	})
	if len(p.statuses) == 0 {
		p.doubts.add(p.Name, 0, "it has no status, so it counts as a draft: add the line **Plan status: DRAFT**, or APPROVED")
	}
}

func (p *parser) takeText(at int, line string) {
	begin := func(text string, counts bool) {
		if p.open = (&item{at, p.section, []string{text}}); counts {
			p.items = append(p.items, p.open)
		}
	}
	status, heading, bullet := statusLine().FindStringSubmatch(line), headingLine().FindStringSubmatch(line), bulletLine().FindStringSubmatch(line)
	switch {
	case status != nil:
		p.statuses, p.open = append(p.statuses, status[1]), nil
	case heading != nil && (heading[3] == "" || sectionOf(heading[3]) != other):
		// A line in bold is a heading only if it names a section.
		title, depth := heading[2]+heading[3], cmp.Or(len(heading[1]), 6)
		if named := sectionOf(title); named != other || depth <= p.depth || p.depth == 1 {
			p.section, p.depth = named, depth
		} else {
			begin(title, taskItem().MatchString(title))
		}
		p.Title, p.open = cmp.Or(p.Title, unescape(title)), nil
	case p.section == objective:
		p.objective = append(p.objective, line)
	case bullet != nil:
		begin(bullet[1], true)
	case line == "":
		p.open = nil
	case p.open != nil && !taskItem().MatchString(line):
		p.open.lines = append(p.open.lines, line)
	default:
		begin(line, taskItem().MatchString(line) || p.section == requirements)
	}
}

// tooMany refuses a table past the limit, before its rows are read.
func (p *parser) tooMany(line int) bool {
	if len(p.Rows) >= plan.MaxNodes {
		p.errors, p.Rows = nil, nil
		p.fail(line, "the plan has more than %d tasks: split it, or move finished rows to %s", plan.MaxNodes, ArchiveName)
		return true
	}
	return false
}
