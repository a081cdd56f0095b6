// Package fault plants small faults in JavaScript, TypeScript, Python, Go and Java.
//
// A fault swaps one operator or literal, so the file should still compile.
// Whether a test notices is for package check.
package fault

import (
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Fault is one line of a file, changed.
type Fault struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// Supports says whether faults can be planted in a file.
func Supports(name string) bool {
	return !strings.HasSuffix(name, ".d.ts") &&
		slices.Contains(strings.Fields(".js .jsx .mjs .cjs .ts .tsx .mts .cts .py .go .java"), path.Ext(name))
}

const (
	stringLiterals = `"""(?s:.*?)"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`
	pythonText     = `#.*|'''(?s:.*?)'''|` + stringLiterals
	otherText      = `//.*|/\*(?s:.*?)\*/|` + "`[^`]*`|" + stringLiterals
	// Spaces tell an operator from a bracket of a type or a tag.
	operators = `[=!]==?| [<>]=? | [+-] |&&|\|\||\b(?:true|false|True|False)\b| (?:and|or|is not) `
)

var opposites = strings.NewReplacer(
	"==", "!=", "!=", "==", "<=", ">", ">=", "<", "<", ">=", ">", "<=", "+", "-", "-", "+", "&&", "||", "||", "&&",
	"true", "false", "false", "true", "True", "False", "False", "True", "and", "or", "or", "and", "is not", "is",
)

// Plant picks a fault for a file, and returns the file with it. It reports false where it finds no place for one.
func Plant(name, source string, random *rand.Rand) (Fault, string, bool) {
	text := otherText
	if path.Ext(name) == ".py" {
		text = pythonText
	}
	code := regexp.MustCompile(text).ReplaceAllStringFunc(source, func(s string) string { return strings.Repeat("_", len(s)) })
	places := regexp.MustCompile(operators).FindAllStringIndex(code, -1)
	if len(places) == 0 {
		return Fault{}, "", false
	}
	at := places[random.IntN(len(places))]
	faulty := source[:at[0]] + opposites.Replace(source[at[0]:at[1]]) + source[at[1]:]
	start := strings.LastIndexByte(source[:at[0]], '\n') + 1
	line := func(s string) string {
		s, _, _ = strings.Cut(s[start:], "\n")
		return strings.TrimSpace(s)
	}
	return Fault{name, strings.Count(source[:start], "\n") + 1, line(source), line(faulty)}, faulty, true
}
