package roadmap

import (
	"slices"
	"strings"
	"unicode"
)

// Status is what a task's file says of it.
type Status string

// The statuses.
const (
	Free       Status = "free"
	InProgress Status = "in-progress"
	Done       Status = "done"
	Blocked    Status = "blocked"
	Draft      Status = "draft"
)

// Priority orders the tasks that are ready.
type Priority string

// The priorities.
const (
	High   Priority = "high"
	Medium Priority = "medium"
	Low    Priority = "low"
)

func (p Priority) rank() int { return slices.Index([]Priority{High, Medium, Low}, p) }

// vocabulary lists the spellings of each meaning: the English one, the Spanish one, then others.
type vocabulary [][]string

func statuses() vocabulary {
	return vocabulary{
		{"free", "libre", "todo", "to-do", "open", "pending", "pendiente"},
		{"in-progress", "en-curso", "doing", "en-progreso"},
		{"done", "hecho", "hecha", "completed"},
		{"blocked", "bloqueado", "bloqueada"},
		{"draft", "borrador"},
	}
}

func priorities() vocabulary {
	return vocabulary{{"high", "alta", "alto"}, {"medium", "media", "medio", "normal"}, {"low", "baja", "bajo"}}
}

func keys() vocabulary {
	return vocabulary{
		{"status", "estado", "state"},
		{"title", "titulo"},
		{"priority", "prioridad"},
		{"blockers", "bloqueantes", "blocker", "bloqueante", "blocked-by", "bloqueado-por", "bloqueada-por", "depends-on", "depende-de", "dependencies", "dependencias"}, //nolint:misspell // It is Spanish.
	}
}

// longestWord spares prose the folding.
const longestWord = 40

// find returns the spellings of what was typed, or nil.
func (v vocabulary) find(typed string) []string {
	if len(typed) > longestWord {
		return nil
	}
	typed = fold(typed)
	if i := slices.IndexFunc(v, func(words []string) bool { return slices.Contains(words, typed) }); i >= 0 {
		return v[i]
	}
	return nil
}

// meaning returns the English word for what was typed, or "".
func (v vocabulary) meaning(typed string) string {
	if words := v.find(typed); words != nil {
		return words[0]
	}
	return ""
}

func (v vocabulary) String() string {
	var pairs []string
	for _, words := range v {
		pairs = append(pairs, words[0]+" ("+words[1]+")")
	}
	return strings.Join(pairs, ", ")
}

// fold keeps the words of a text, in small letters and without accents, joined by dashes.
func fold(text string) string {
	plain := strings.Map(func(r rune) rune {
		if r = unicode.ToLower(r); r <= unicode.MaxASCII {
			return r
		} else if unicode.In(r, unicode.Mn, unicode.Cf) {
			return -1
		} else if i := slices.Index([]rune("áéíóúüñ"), r); i >= 0 {
			return rune("aeiouun"[i])
		}
		return r
	}, text)
	return strings.Join(strings.FieldsFunc(plain, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "-")
}

// saysNone recognises the ways to write that a task has no blocker.
func saysNone(text string) bool {
	return len(text) <= longestWord && slices.Contains([]string{"", "none", "nothing", "no", "n-a", "null", "no-blockers", "ninguno", "ninguna", "nada", "sin-bloqueantes"}, fold(text))
}
