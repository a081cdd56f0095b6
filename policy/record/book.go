package record

import (
	"cmp"
	"fmt"
	"slices"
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
	holders, successors := map[string][]int{}, map[string]string{}
	end := func(i int, status Status, by string) {
		if r := &records[i]; r.Status == Active || status == Superseded {
			r.Status, r.SupersededBy = status, cmp.Or(r.SupersededBy, by)
		}
	}
	for _, line := range lines {
		id := Written(line.ID)
		if same := slices.IndexFunc(holders[id], func(i int) bool {
			return records[i].Choice == line.Choice || records[i].CreatedAt == line.CreatedAt && line.Status != Active
		}); same >= 0 && id == line.ID {
			end(holders[id][same], line.Status, line.SupersededBy)
			continue
		}
		if holders[id] = append(holders[id], len(records)); len(holders[id]) > 1 {
			line.ID = fmt.Sprintf("%s~%d", id, len(holders[id]))
		}
		records = append(records, line)
		// To name a record in supersedes is enough to end it, wherever that one stands.
		if by := successors[line.ID]; by != "" {
			end(len(records)-1, Superseded, by)
		}
		if old := line.Supersedes; old != "" && old != line.ID {
			if successors[old] = cmp.Or(successors[old], line.ID); len(holders[old]) > 0 {
				end(holders[old][0], Superseded, line.ID)
			}
		}
	}
	return records
}
