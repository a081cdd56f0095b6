package record

import (
	"cmp"
	"fmt"
	"strings"
)

// BadLine is a line of a ledger file that is no record. It stays in the file.
type BadLine struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Issue string `json:"issue"`
}

func (b BadLine) String() string { return fmt.Sprintf("%s:%d: %s", b.File, b.Line, b.Issue) }

// Lines parses the text of a ledger file, whose first line has the given number.
func Lines(file, text string, number int) (records []Record, bad []BadLine) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" {
			r, err := Parse(line)
			if r.In = file; err != nil {
				bad = append(bad, BadLine{file, number, strings.ReplaceAll(err.Error(), "\n", "; ")})
			} else {
				records = append(records, r)
			}
		}
		number++
	}
	return records, bad
}

// Written is a record's id as its line has it. See [Fold].
func Written(id string) string {
	if i := strings.LastIndexByte(id, '~'); i > 0 && i+1 < len(id) && strings.Trim(id[i+1:], "0123456789") == "" {
		return id[:i]
	}
	return id
}

// Fold adds lines up to records. An id's first line gives the content, and a later one can
// only end the record, so the order in which branches are merged does not matter.
//
// Other tools give one id to two decisions now and then. Both are kept, the second as ID~2.
// Records that were folded before may lead the lines.
func Fold(lines []Record) []Record {
	var records []Record
	holders := map[string][]int{}
next:
	for _, line := range lines {
		id := Written(line.ID)
		for _, i := range holders[id] {
			if r := &records[i]; r.Choice == line.Choice || r.CreatedAt == line.CreatedAt && line.Status != Active {
				if r.Status == Active || line.Status == Superseded {
					r.Status = line.Status
				}
				r.Supersedes, r.SupersededBy = cmp.Or(r.Supersedes, line.Supersedes), cmp.Or(r.SupersededBy, line.SupersededBy)
				continue next
			}
		}
		if holders[id] = append(holders[id], len(records)); len(holders[id]) > 1 {
			line.ID = fmt.Sprintf("%s~%d", id, len(holders[id]))
		}
		records = append(records, line)
	}
	for _, r := range records {
		if old := holders[r.Supersedes]; len(old) == 1 && r.Supersedes != r.ID {
			ended := &records[old[0]]
			ended.Status, ended.SupersededBy = Superseded, cmp.Or(ended.SupersededBy, r.ID)
		}
	}
	return records
}
