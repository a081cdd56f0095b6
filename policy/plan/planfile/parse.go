package planfile

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"keel/policy/plan"
)

var (
	statusLine  = pattern(`plan\s+status[*_\s]*:(.*)`)
	headingLine = pattern(`^(?:(#{1,6})\s*([^#\s].*)|\*\*([^*]+)\*\*:?)$`)
	bulletLine  = pattern(`^(?:[-*+•]|\d+[.)])(?:\s+|$)(.*)`)
	lastComment = pattern("\\s*<!--[^`]*-->$")
)

// parser sorts a file's lines into tables and list items, and then reads those.
type parser struct {
	File
	errors Problems

	tables []*table
	items  []*item
	// objective is that section's lines.
	objective []string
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
	p.sort(p.visible(lines(text)))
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

func (p *parser) sort(lines []string) {
	var (
		in           section
		depth        int
		open         *item
		rows         *table
		inTable      bool
		said, denied bool
	)
	for i, line := range lines {
		isHeader := strings.Contains(line, "|") && i+1 < len(lines) && isRule(lines[i+1]) && !isRule(line)
		isRow := strings.HasPrefix(line, "|") || inTable && strings.Contains(line, "|") && !bulletLine().MatchString(line)
		if inTable = isHeader || isRow; inTable {
			if isHeader = isHeader || rows == nil && number(cells(line, 0)[0]) == ""; isHeader || rows == nil {
				rows = &table{line: i + 1}
				p.tables = append(p.tables, rows)
			}
			if open = nil; isHeader {
				rows.header = cells(line, 0)
			} else if !isRule(line) {
				rows.rows = append(rows.rows, tableRow{i + 1, line})
			}
			continue
		}
		if line != "" {
			rows = nil
		}
		if status := statusLine().FindStringSubmatch(line); status != nil {
			approves := begins(status[1], "approved") && !strings.Contains(strings.ToLower(status[1]), "draft")
			said, denied, open = true, denied || !approves, nil
		} else if heading := headingLine().FindStringSubmatch(line); heading != nil && (heading[3] == "" || sectionOf(heading[3]) != other) {
			title, level := heading[2]+heading[3], cmp.Or(len(heading[1]), 6)
			p.Title, open = cmp.Or(p.Title, unescape(title)), nil
			if named := sectionOf(title); named != other || level <= depth || depth == 1 {
				in, depth = named, level
			} else if taskItem().MatchString(title) {
				p.items = append(p.items, &item{i + 1, in, []string{title}})
			}
		} else if in == objective {
			p.objective = append(p.objective, line)
		} else if bullet := bulletLine().FindStringSubmatch(line); bullet != nil {
			open = &item{i + 1, in, []string{bullet[1]}}
			p.items = append(p.items, open)
		} else if line == "" {
			open = nil
		} else if open != nil && !taskItem().MatchString(line) {
			open.lines = append(open.lines, line)
		} else {
			open = &item{i + 1, in, []string{line}}
			if taskItem().MatchString(line) || in == requirements {
				p.items = append(p.items, open)
			}
		}
	}
	p.Approved = said && !denied
	if !said {
		p.doubts.add(p.Name, 0, "it has no status, so it counts as a draft: add the line **Plan status: DRAFT**, or APPROVED")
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
