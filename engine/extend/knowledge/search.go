package knowledge

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"unicode"

	"keel/engine/code/parallel"
	"keel/policy"
)

const (
	maxTerms    = 12
	excerptSize = 300
	// A word in a document's path or title counts as this many in its text.
	titleWeight = 4
)

// Document is something to search.
type Document struct {
	Name, Path string
	Read       func() (string, error)
}

// Hit is a document that matches, with its best passage.
type Hit struct {
	Name    string `json:"name"`
	Path    string `json:"path,omitempty"`
	Line    int    `json:"line"`
	Excerpt string `json:"excerpt"`
}

type tally struct {
	Document
	counts [maxTerms]int
	size   int
	score  float64
}

// Search ranks the documents by BM25, and returns the best few and the number that match.
// A word matches in any letter case, and as the start of a longer one.
func Search(ctx context.Context, documents []Document, query string, limit int) (hits []Hit, total int, err error) {
	terms := termsOf(query)
	if len(terms) == 0 {
		return nil, 0, errors.New("the query has no word: give a few that the document would hold")
	}
	tallies := make([]tally, len(documents))
	parallel.For(len(documents), func(_ *struct{}, i int) {
		if t := &tallies[i]; ctx.Err() == nil {
			text, _ := documents[i].Read() // One that cannot be read is still found by its path.
			text = strings.ToLower(text)
			title := strings.ToLower(cmp.Or(documents[i].Path, documents[i].Name) + " " + policy.Headline(text, 200))
			t.Document, t.size = documents[i], len(text)
			for j, term := range terms {
				t.counts[j] = count(text, term) + titleWeight*count(title, term)
			}
		}
	})
	weights := score(tallies, len(terms))
	tallies = slices.DeleteFunc(tallies, func(t tally) bool { return t.score == 0 })
	slices.SortFunc(tallies, func(a, b tally) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Path, b.Path))
	})
	hits = []Hit{}
	for _, t := range tallies[:min(limit, len(tallies))] {
		text, _ := t.Read()
		line, excerpt := passage(text, terms, weights)
		hits = append(hits, Hit{t.Name, t.Path, line, excerpt})
	}
	return hits, len(tallies), ctx.Err()
}

// score fills in each score, and returns how rare each term is.
func score(tallies []tally, terms int) (weights []float64) {
	const saturation, lengthBias = 1.2, 0.75
	all, bytes := float64(len(tallies)), 1.0
	having := make([]float64, terms)
	for _, t := range tallies {
		bytes += float64(t.size)
		for j := range terms {
			having[j] += float64(min(t.counts[j], 1))
		}
	}
	for _, n := range having {
		weights = append(weights, math.Log(1+(all-n+0.5)/(n+0.5)))
	}
	for i := range tallies {
		t := &tallies[i]
		for j, weight := range weights {
			n := float64(t.counts[j])
			t.score += weight * n / (n + saturation*(1-lengthBias+lengthBias*float64(t.size)*all/bytes))
		}
	}
	return weights
}

// termsOf cuts English endings off the query's words, so that "refunds" finds "refunded".
func termsOf(query string) (terms []string) {
	for _, word := range strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) }) {
		for _, ending := range []string{"ing", "ies", "ed", "es", "s", "y"} {
			if stem, has := strings.CutSuffix(word, ending); has && len(stem) > 3 {
				word = stem
				break
			}
		}
		if !slices.Contains(terms, word) && len(terms) < maxTerms {
			terms = append(terms, word)
		}
	}
	return terms
}

// count counts where the term starts a word. Scripts that have no spaces match anywhere.
func count(text, term string) (n int) {
	for from := 0; ; {
		at := strings.Index(text[from:], term)
		if at < 0 {
			return n
		}
		if at += from; at == 0 || term[0] > unicode.MaxASCII || text[at-1] < 'a' || text[at-1] > 'z' {
			n++
		}
		from = at + len(term)
	}
}

// passage finds the line with the rarest terms, and quotes it from near the first of them.
func passage(text string, terms []string, weights []float64) (line int, excerpt string) {
	best, number := -1.0, 0
	for candidate := range strings.Lines(text) {
		number++
		lower, weight, first := strings.ToLower(candidate), 0.0, len(candidate)
		for j, term := range terms {
			if count(lower, term) > 0 {
				weight, first = weight+weights[j], min(first, strings.Index(lower, term))
			}
		}
		if weight > best {
			if len(candidate) > excerptSize && weight > 0 {
				candidate = strings.ToValidUTF8(candidate[max(0, first-excerptSize/4):], "")
			}
			best, line, excerpt = weight, number, candidate
		}
	}
	return line, policy.Headline(excerpt, excerptSize)
}
