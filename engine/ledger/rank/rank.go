// Package rank finds the files that a task is likely to change, from their words, their
// paths, and the commits that changed them. docs/guides/memory.md says how well, and how that is measured.
package rank

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"keel/engine/ledger/history"
	"keel/policy/record"
)

// Query is a task, and the checkout to look in.
type Query struct {
	Task           string
	Root, CacheDir string
	// Files is sorted, and Commits has the newest first.
	Files   []string
	Commits []history.Commit
	// Recorded lists the files of the records that the task is about.
	Recorded []string
}

// Candidate is a file, and what speaks for it.
type Candidate struct {
	Path string `json:"path"`
	Why  string `json:"why"`
}

// The kinds of evidence. Each is scaled to the file that has the most of it.
const (
	byText = iota
	byName
	byFolder
	bySubjects
	byChurn
	byRecord
	byMention
	kinds
)

var (
	weights = [kinds]float64{1, 0.15, 0.6, 0.8, 0.25, 0.4, 3}
	reasons = [kinds]string{"its text", "its name", "its path", "similar commits", "changed often", "a record", "named in the task"}
)

const (
	maxTerms = 64
	// sweeping is the number of files above which a commit says nothing of any one.
	sweeping = 40
)

// Files lists up to limit files for a task, the likeliest first.
func Files(q Query, limit int) []Candidate {
	evidence := gather(q)
	scores := make([]float64, len(q.Files))
	var order []int
	for i := range q.Files {
		for kind, weight := range weights {
			scores[i] += weight * evidence[kind][i]
		}
		// That a file changes often is no reason by itself.
		if scores[i] > weights[byChurn]*evidence[byChurn][i] && !record.IsLedger(q.Files[i]) {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	candidates := []Candidate{}
	for _, i := range order[:min(len(order), limit)] {
		var why []string
		for kind, reason := range reasons {
			if weights[kind]*evidence[kind][i] >= scores[i]/7 {
				why = append(why, reason)
			}
		}
		candidates = append(candidates, Candidate{q.Files[i], strings.Join(why, ", ")})
	}
	return candidates
}

func gather(q Query) (evidence [kinds][]float64) {
	files, subjects := index(q)
	task := q.Task[:min(len(q.Task), 20_000)]
	terms := taskTerms(task)
	for kind := range evidence {
		evidence[kind] = make([]float64, len(files))
	}
	evidence[byText] = bm25(files, func(e *entry) bag { return e.text }, terms, 0.5)
	evidence[byName] = bm25(files, func(e *entry) bag { return e.name }, terms, 0.75)
	evidence[byFolder] = bm25(files, func(e *entry) bag { return e.folder }, terms, 0.3)
	place := make(map[string]int, len(files))
	for i, file := range q.Files {
		place[file] = i
	}
	likeness := scaled(bm25(subjects, func(e *entry) bag { return e.text }, terms, 0.5))
	for age, c := range q.Commits {
		if len(c.Files) <= sweeping {
			share, recency := 1/math.Sqrt(float64(len(c.Files))), 1/(1+float64(age)/200)
			for _, file := range c.Files {
				if i, ok := place[file]; ok {
					evidence[bySubjects][i] += share * math.Sqrt(recency) * likeness[age] * likeness[age] * likeness[age]
					evidence[byChurn][i] += share * recency * recency
				}
			}
		}
		// An older commit knows the file by its older name.
		for pair := range slices.Chunk(c.Renames, 2) {
			if i, ok := place[pair[len(pair)-1]]; ok {
				if _, taken := place[pair[0]]; !taken {
					place[pair[0]] = i
				}
			}
		}
	}
	for kind, named := range map[int][]string{byRecord: q.Recorded, byMention: mentioned(task, q.Files)} {
		for _, file := range named {
			if i, ok := place[file]; ok {
				evidence[kind][i] = 1
			}
		}
	}
	for i := range files {
		evidence[bySubjects][i], evidence[byChurn][i] = math.Sqrt(evidence[bySubjects][i]), math.Log1p(4*evidence[byChurn][i])
	}
	for _, values := range evidence {
		scaled(values)
	}
	return evidence
}

// taskTerms adds each two neighbouring words as one, since "parse body" may be parseBody.
func taskTerms(task string) (terms []uint32) {
	for _, term := range record.Terms(task) {
		terms = append(terms, hash(term))
	}
	terms = terms[:min(len(terms), maxTerms)]
	last := ""
	for identifier := range strings.FieldsFuncSeq(task, outsideIdentifier) {
		if len(terms) < 2*maxTerms && len(termsOf(identifier)) > 1 {
			terms = append(terms, whole(identifier))
		}
		if len(terms) < 2*maxTerms && last != "" {
			terms = append(terms, whole(last+" "+identifier))
		}
		last = identifier
	}
	return slices.Compact(slices.Sorted(slices.Values(terms)))
}

// bm25 scores one bag of each entry. lengthiness is how much a long one is marked down, from 0 to 1.
func bm25(entries []entry, field func(*entry) bag, terms []uint32, lengthiness float64) []float64 {
	scores, counts, holders, total := make([]float64, len(entries)), make([]uint8, len(entries)*len(terms)), make([]float64, len(terms)), 1.0
	for i := range entries {
		b := field(&entries[i])
		total += float64(b.size())
		for t, term := range terms {
			if n := b.count(term); n > 0 {
				counts[i*len(terms)+t], holders[t] = uint8(n), holders[t]+1
			}
		}
	}
	n := float64(len(entries))
	for t := range terms {
		rarity := math.Log(1 + (n-holders[t]+0.5)/(holders[t]+0.5))
		for i := range entries {
			if count := float64(counts[i*len(terms)+t]); count > 0 {
				scores[i] += rarity * count / (count + 1.2*(1-lengthiness+lengthiness*float64(field(&entries[i]).size())*n/total))
			}
		}
	}
	return scores
}

func scaled(values []float64) []float64 {
	most := slices.Max(append([]float64{math.SmallestNonzeroFloat64}, values...))
	for i := range values {
		values[i] /= most
	}
	return values
}

// mentioned lists the files that a text names by their path, or by an end of it that at most three share.
func mentioned(text string, files []string) (named []string) {
	words := Paths(text)
	for _, word := range words[:min(len(words), 200)] {
		var matches []string
		for _, file := range files {
			if rest, ok := strings.CutSuffix(file, word); ok && (rest == "" || rest[len(rest)-1] == '/') {
				matches = append(matches, file)
			}
		}
		if slices.Contains(matches, word) {
			named = append(named, word)
		} else if len(matches) <= 3 {
			named = append(named, matches...)
		}
	}
	return named
}

// Paths lists the words of a text that could be paths.
func Paths(text string) (paths []string) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r <= ' ' || strings.ContainsRune("`'\"()[]<>,;:!?#|", r) }) {
		if word = strings.TrimPrefix(strings.TrimRight(word, "."), "@"); strings.ContainsAny(word, "./") && strings.Trim(word, "*./") != "" {
			paths = append(paths, record.CleanPath(word))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
