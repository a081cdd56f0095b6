package knowledge

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"keel/policy"
)

// MapBytes bounds a map, whatever the size of its base.
const MapBytes = 2000

// Entry is a document, or a folder with the documents below it.
type Entry struct {
	// Path ends in a slash for a folder.
	Path      string
	Documents []string
}

func (e Entry) String() string {
	line := strings.ReplaceAll(policy.Visible(e.Path), "\n", " ")
	if len(e.Documents) > 0 {
		line += fmt.Sprintf(" (%d)", len(e.Documents))
	}
	return line + "\n"
}

// List returns what lies directly in a folder, which is "" or ends in a slash. Folders come first.
func List(documents []string, folder string) []Entry {
	below := map[string][]string{}
	var files []string
	for run := 1; len(documents) > 0; documents, run = documents[run:], 1 {
		name := documents[0]
		rest, inside := strings.CutPrefix(name, folder)
		if slash := strings.IndexByte(rest, '/'); inside && slash >= 0 {
			// A folder's documents mostly come together, and are taken together.
			child := name[:len(folder)+slash+1]
			for run < len(documents) && strings.HasPrefix(documents[run], child) {
				run++
			}
			if below[child] == nil {
				below[child] = slices.Clip(documents[:run])
			} else {
				below[child] = append(below[child], documents[:run]...)
			}
		} else if inside {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	entries := make([]Entry, 0, len(below)+len(files))
	for _, name := range slices.Sorted(maps.Keys(below)) {
		entries = append(entries, Entry{name, below[name]})
	}
	for _, name := range files {
		entries = append(entries, Entry{Path: name})
	}
	return entries
}

// Map outlines the documents in at most [MapBytes]. It opens folders, the shallowest first, for as
// long as their entries fit. It depends only on the names, so an edit leaves a provider's cache valid.
func Map(documents []string) string {
	const lastLine = 40
	var lines []string
	room, top := MapBytes-lastLine, List(documents, "")
	for i, entry := range top {
		if room -= len(entry.String()); room < 0 {
			return strings.Join(lines, "") + fmt.Sprintf("and %d more\n", len(top)-i)
		}
		lines = append(lines, entry.String())
	}
	for queue := top; len(queue) > 0; queue = queue[1:] {
		folder := queue[0]
		if len(folder.Documents) == 0 {
			continue
		}
		entries, size := List(folder.Documents, folder.Path), -len(folder.String())
		var opened []string
		for _, entry := range entries {
			if opened, size = append(opened, entry.String()), size+len(entry.String()); size > room {
				break
			}
		}
		if size <= room {
			at := slices.Index(lines, folder.String())
			lines, queue, room = slices.Replace(lines, at, at+1, opened...), append(queue, entries...), room-size
		}
	}
	return strings.Join(lines, "")
}

// Index returns the name of the base's INDEX.md, in whatever letter case, or "".
func Index(documents []string) (name string) {
	for _, document := range documents {
		if len(document) == len("INDEX.md") && strings.EqualFold(document, "INDEX.md") && (name == "" || document < name) {
			name = document
		}
	}
	return name
}
