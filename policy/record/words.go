package record

import (
	"iter"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Terms lists the distinct stems of a text's words, without those that any text has.
func Terms(text string) (terms []string) {
	seen := map[string]bool{}
	add := func(word string) {
		word = strings.ToLower(word)
		if stem := Stem(word); !common(word) && !seen[stem] {
			terms, seen[stem] = append(terms, stem), true
		}
	}
	for run := range strings.FieldsFuncSeq(norm.NFC.String(text), func(r rune) bool { return !inWord(r) }) {
		for word := range Words(run) {
			add(word)
		}
		if !strings.ContainsFunc(run, unspaced) {
			add(run) // Others write GitHub as github.
		}
	}
	return terms
}

// Words splits prose and identifiers alike: parseHTTPHeader is three words.
// In scripts that have no spaces, each character is one.
func Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, last := -1, ' '
		for i, r := range text {
			// The s of URLs starts no word.
			lowerNext := i+2 < len(text) && isLower(text[i+1]) && isLower(text[i+2])
			if start >= 0 && (!inWord(r) || unspaced(r) || unspaced(last) || unicode.IsUpper(r) && (!unicode.IsUpper(last) || lowerNext)) {
				if !yield(text[start:i]) {
					return
				}
				start = -1
			}
			if last = r; inWord(r) && start < 0 {
				start = i
			}
		}
		if start >= 0 {
			yield(text[start:])
		}
	}
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r >= 0x300 && unicode.IsMark(r)
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

func unspaced(r rune) bool {
	return r >= 0x3040 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana)
}

// Stem cuts an English ending off a word in lower case, so that cache, caches and caching meet.
func Stem(word string) string {
	for _, ending := range [...]string{"ations", "ation", "ating", "ated", "ates", "ate", "ions", "ion", "ings", "ing", "ies", "ied", "ers", "er", "ed", "es", "ly", "s", "e", "y"} {
		if stem, ok := strings.CutSuffix(word, ending); ok && len(stem) >= 3 {
			word = stem
			break
		}
	}
	if n := len(word); n > 3 && word[n-1] == word[n-2] && isLower(word[n-1]) {
		return word[:n-1]
	}
	return word
}

func common(word string) bool {
	const words = " about after all also an and any are as at be been before but by can could did do does for from had has have how if in into is it its " +
		"me my no not of on or our please should so than that the their them then there these they this to us use used using was we were what when where which who why will with would you your "
	return len(word) < 2 || len(word) <= 6 && strings.Contains(words, " "+word+" ")
}
