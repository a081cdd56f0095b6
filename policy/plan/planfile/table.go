package planfile

import (
	"slices"
	"strings"

	"keel/policy"
	"keel/policy/plan"
)

const tableHeader = "| # | Task | Status | Depends on | Verification | Notes |"

// The columns, in their usual order.
const (
	numberColumn = iota
	taskColumn
	statusColumn
	needsColumn
	verifyColumn
	notesColumn
	columns
)

var (
	groupTag = anyCase(`\[\s*P(\d+)\s*\]`)
	// joiner is the words that may stand between a verification's commands without making it prose.
	joiner = anyCase(`^(?:(?:and|then|br|run|passes|pass|rubric(?: see below)?|roadmap)(?: |$))*$`)
)

type table struct {
	line   int
	header []string
	rows   []tableRow
}

type tableRow struct {
	line int
	text string
}

func isRule(line string) bool {
	return strings.Contains(line, "|") && strings.ContainsAny(line, "-—–") && strings.Trim(line, "|-—–: \t") == ""
}

// cells splits a row. If that gives more than width cells, a pipe between backticks is taken as text.
func cells(row string, width int) []string {
	split := func(row string) []string {
		parts := strings.Split(strings.TrimSuffix(strings.TrimPrefix(row, "|"), "|"), "|")
		for i, part := range parts {
			parts[i] = strings.TrimSpace(strings.ReplaceAll(part, "\x00", "|"))
		}
		for width > 0 && len(parts) > width && parts[len(parts)-1] == "" {
			parts = parts[:len(parts)-1]
		}
		return parts
	}
	row = strings.ReplaceAll(row, `\|`, "\x00")
	parts := split(row)
	if width > 0 && len(parts) > width {
		if joined := split(codeSpan().ReplaceAllStringFunc(row, strings.NewReplacer("|", "\x00").Replace)); len(joined) == width {
			return joined
		}
	}
	return parts
}

// layout says where each column is in a table, or -1.
type layout struct {
	at    [columns]int
	width int
}

func usualLayout() layout { return layout{[columns]int{0, 1, 2, 3, 4, 5}, columns} }

// namedLayout finds the columns by their headings, if the table is one of tasks.
func namedLayout(header []string) (l layout, ok bool) {
	names := [columns][]string{
		{"no", "nr", "n", "id", "number"}, {"task", "tasks", "title"}, {"status", "state"},
		{"depends", "dependencies", "dependency", "deps", "needs"}, {"verification", "verify"}, {"notes", "note"},
	}
	for column := range l.at {
		l.at[column] = slices.IndexFunc(header, func(h string) bool {
			if strings.Contains(h, "#") {
				return column == numberColumn
			}
			return begins(h, names[column]...)
		})
	}
	l.at[numberColumn], l.width = max(l.at[numberColumn], 0), len(header)
	// A heading in other words, in its usual place, is still that column.
	for column, at := range l.at {
		if at < 0 && len(header) == columns && !slices.Contains(l.at[:], column) && (l.at[needsColumn] >= 0 || l.at[verifyColumn] >= 0) {
			l.at[column] = column
		}
	}
	return l, l.at[taskColumn] >= 0 && (l.at[needsColumn] >= 0 || l.at[verifyColumn] >= 0)
}

// readTables reads the tables that name the task columns. If none does, as in another language, those with six columns count.
func (p *parser) readTables() {
	anyNamed := slices.ContainsFunc(p.tables, func(t *table) bool { _, ok := namedLayout(t.header); return ok })
	last := usualLayout()
	for _, t := range p.tables {
		numbered := len(t.rows) > 0 && number(cells(t.rows[0].text, 0)[0]) != ""
		if l, ok := namedLayout(t.header); ok {
			last = l
			if l.at[statusColumn] < 0 || l.at[needsColumn] < 0 || l.at[verifyColumn] < 0 {
				p.fail(t.line, "the table lacks a column: its header is %s", tableHeader)
				continue
			}
		} else if t.header != nil && (anyNamed || len(t.header) != columns || !numbered) {
			if numbered && len(t.header) == columns {
				p.doubts.add(p.Name, t.line, "this table is not read as tasks: if it holds some, give it the header %s", tableHeader)
			}
			continue
		}
		for _, row := range t.rows {
			if parts := cells(row.text, last.width); strings.Join(parts, "") != "" && !slices.Equal(parts, t.header) {
				if p.tooMany(row.line) {
					return
				}
				p.readRow(row.line, parts, last)
			}
		}
	}
	if len(p.Rows) == 0 && len(p.errors) == 0 {
		p.fail(0, "it has no task: add numbered rows under the header %s", tableHeader)
	}
}

func (p *parser) readRow(line int, parts []string, l layout) {
	cell := func(column int) string {
		if at := l.at[column]; at >= 0 && at < len(parts) {
			return parts[at]
		}
		return ""
	}
	r := Row{Line: line, Number: number(cell(numberColumn)), Notes: unescape(cell(notesColumn)), Verification: cell(verifyColumn)}
	switch all := strings.Join(parts, ""); {
	case r.Number == "" && slices.Contains(parts, all):
		p.doubts.add(p.Name, line, "this row has no number, so it is read as a heading")
		return
	case r.Number == "":
		p.fail(line, "a task's number is a whole number, not %q", policy.Headline(cell(numberColumn), 40))
		return
	case len(parts) < l.width:
		p.fail(line, "task %s has %d cells, and needs %d: %s", r.Number, len(parts), l.width, tableHeader)
	case len(parts) > l.width:
		p.fail(line, `task %s has %d cells, and needs %d: write a pipe in the text as \|`, r.Number, len(parts), l.width)
	}
	r.Node = plan.Node{ID: r.Number, Title: unescape(cell(taskColumn))}
	if r.Removed = strings.HasPrefix(cell(taskColumn), "~~"); r.Removed || len(parts) != l.width {
		p.Rows = append(p.Rows, r)
		return
	}
	var known bool
	if r.Mark, known = markOf(cell(statusColumn)); !known {
		p.doubts.add(p.Name, line, "task %s: the status %q is read as todo: write todo, in progress, done or blocked", r.Number, policy.Headline(cell(statusColumn), 40))
	}
	if needs := cell(needsColumn); !none(needs) {
		for need := range strings.FieldsSeq(strings.NewReplacer(",", " ", ";", " ", "&", " ").Replace(needs)) {
			if n := number(need); n != "" {
				r.Needs = append(r.Needs, n)
			} else if !slices.Contains([]string{"and", "task", "tasks"}, strings.ToLower(need)) {
				p.fail(line, "task %s depends on %q: write task numbers with commas between them, or — for none", r.Number, policy.Headline(need, 40))
			}
		}
	}
	if group := groupTag().FindStringSubmatch(r.Notes); group != nil {
		r.Group = "P" + number(group[1])
	}
	r.Node.Critical = strings.Contains(strings.ToLower(r.Notes), "critical")
	r.Node.Verify, _, _ = r.verification()
	p.Rows = append(p.Rows, r)
}

func markOf(cell string) (mark Mark, known bool) {
	switch {
	case strings.Contains(cell, "✅"):
		return Done, true
	case strings.Contains(cell, "🔄"):
		return Doing, true
	case strings.Contains(cell, "⛔"):
		return Blocked, true
	case strings.Contains(cell, "⬜"):
		return Todo, true
	case begins(cell, "done", "complete", "completed", "finished"), strings.ContainsAny(cell, "✔✓☑"), strings.EqualFold(cell, "[x]"):
		return Done, true
	case begins(cell, "in progress", "doing", "wip", "running", "started"):
		return Doing, true
	case begins(cell, "blocked"):
		return Blocked, true
	}
	return Todo, none(cell) || begins(cell, "todo", "to do", "pending", "open", "not started", "not done")
}

// verification reads the cell. Prose gives no commands, even if it has backticks: they may hold a file's name, or a command that should fail.
func (r Row) verification() (commands []string, rubric, prose bool) {
	cell := codeSpan().ReplaceAllStringFunc(r.Verification, func(s string) string {
		if strings.EqualFold(s, "`rubric`") {
			return " rubric "
		}
		return s
	})
	commands, rest := spans(cell), words(codeSpan().ReplaceAllString(cell, " "))
	if rubric = slices.Contains(strings.Fields(rest), "rubric"); joiner().MatchString(rest) {
		return commands, rubric, false
	}
	return nil, rubric, commands != nil || !begins(rest, "rubric")
}
