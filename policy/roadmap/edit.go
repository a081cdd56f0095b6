package roadmap

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"

	"keel/policy"
)

// SetStatus returns a task's file with another status, in the language of its key. Every other byte stays.
func SetStatus(data []byte, status Status) ([]byte, error) {
	for _, code := range []encoding.Encoding{encoding.Nop, utf.UTF16(utf.LittleEndian, utf.IgnoreBOM), utf.UTF16(utf.BigEndian, utf.IgnoreBOM)} {
		text, _ := code.NewDecoder().String(string(data)) // These decoders cannot fail.
		if edited, found := withStatus(text, status); found {
			return code.NewEncoder().Bytes([]byte(edited))
		}
	}
	return nil, errors.New("its front matter has no status that keel knows")
}

func withStatus(text string, status Status) (edited string, found bool) {
	front, _, _, _ := split(linesOf(text))
	number := new(Task).readFront(front)["status"]
	if number == 0 {
		return "", false
	}
	l := front[number-front[0].number]
	key, value, _ := strings.Cut(l.text, ":")
	value, _, _ = strings.Cut(value, "#")
	old := strings.TrimFunc(value, func(r rune) bool { return !unicode.IsLetter(r) })
	if meaning := statuses().meaning(old); meaning == "" || meaning == string(status) {
		return text, meaning != ""
	}
	word := string(status)
	if fold(key) == "estado" {
		word = statuses().find(word)[1]
	}
	start := l.offset + len(key) + 1 + strings.Index(value, old)
	return text[:start] + word + text[start+len(old):], true
}

// File is one that a new task needs.
type File struct{ Path, Text string }

// Add returns the files of a new free task at the end of a group: the task first, then the
// README.md of each folder, for those that lack one. r is nil where there is no roadmap yet.
func (r *Roadmap) Add(group, title, text string) []File {
	number := 1
	if r != nil {
		for _, t := range r.Tasks {
			if name, inGroup := strings.CutPrefix(t.ID, group+"/"); inGroup {
				taken, _ := strconv.Atoi(name[:len(name)-len(strings.TrimLeft(name, "0123456789"))])
				number = max(number, taken+1)
			}
		}
	}
	name := strings.TrimSuffix(fmt.Sprintf("%02d-%s", number, policy.Slug(fold(title), 40)), "-")
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(policy.Headline(title, 200))
	return []File{
		{path.Join(Folder, group, name+".md"), fmt.Sprintf("---\nstatus: free\ntitle: \"%s\"\n---\n%s\n", quoted, text)},
		{path.Join(Folder, group, "README.md"), "# " + group + "\n"},
		{path.Join(Folder, "README.md"), "# Roadmap\n\nEach folder is a group, and each file in it a task.\n"},
	}
}
