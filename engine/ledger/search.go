package ledger

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"keel/engine/ledger/cache"
	"keel/policy/record"
)

const (
	// maxTerms bounds the time that a long prompt takes.
	maxTerms = 48
	// shortlist is how many more records than were asked for are read to be ranked.
	shortlist = 30
)

// Hit is a record that a text matches.
type Hit struct {
	record.Record
	// Terms counts the text's terms that the record has, and Share is their part of the text's weight.
	Terms int
	Share float64
	score float64
}

// Search lists up to limit active records for a text, best first. Rare words count most.
func (l *Ledger) Search(ctx context.Context, text string, limit int) ([]Hit, error) {
	db, err := l.index(ctx)
	if err != nil {
		return nil, err
	}
	var size int
	if err := db.QueryRowContext(ctx, "SELECT ifnull(max(rowid), 0) FROM decisions").Scan(&size); err != nil || size == 0 {
		return nil, err
	}
	terms := record.Terms(text[:min(len(text), 20_000)])
	terms = terms[:min(len(terms), maxTerms)]
	// One list of rows for each term is ten times as fast as matchinfo for each row.
	lists, err := cache.Rows(ctx, db, cache.One[string],
		`SELECT (SELECT ifnull(group_concat(docid), '') FROM decisions_fts WHERE decisions_fts MATCH '"' || value || '"') FROM json_each(?) WHERE type = 'text'`, asJSON(terms))
	if err != nil {
		return nil, err
	}
	scores, rarity, total := make([]float64, size+1), map[string]float64{}, 0.0
	var rows []int
	for i, list := range lists {
		holders := float64(strings.Count(list, ",") + 1)
		weight := math.Log(1 + (float64(size)-holders+0.5)/(holders+0.5))
		rarity[terms[i]], total = weight, total+weight
		for field := range strings.SplitSeq(list, ",") {
			if row, err := strconv.Atoi(field); err == nil && row <= size {
				if scores[row] == 0 {
					rows = append(rows, row)
				}
				scores[row] += weight
			}
		}
	}
	slices.SortFunc(rows, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), b-a) })
	var hits []Hit
	for some := range slices.Chunk(rows, limit+shortlist) {
		records, err := load(ctx, db, "weight > 0 AND rowid IN "+inList+ranked, asJSON(some))
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			hits = append(hits, weigh(r, rarity, total))
		}
		if len(hits) >= limit {
			break
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(b.score, a.score) })
	return hits[:min(len(hits), limit)], nil
}

// weigh prefers a term in the problem or the choice, a short record, and one that no model extracted.
func weigh(r record.Record, rarity map[string]float64, total float64) Hit {
	hit, terms, headline := Hit{Record: r}, termsOf(r), record.Terms(r.Problem+" "+r.Choice)
	for _, term := range terms {
		weight, asked := rarity[term]
		if !asked {
			continue
		}
		hit.Terms, hit.Share, hit.score = hit.Terms+1, hit.Share+weight/total, hit.score+weight
		if slices.Contains(headline, term) {
			hit.score += weight / 2
		}
	}
	hit.score *= (1 + 0.1*float64(r.Weight())) / (1 + float64(len(terms))/200)
	return hit
}

// ForText lists up to limit active records that a text is clearly about. One word in common
// is a match only for a text that has little else.
func (l *Ledger) ForText(ctx context.Context, text string, limit int) ([]record.Record, error) {
	hits, err := l.Search(ctx, text, limit)
	var records []record.Record
	for _, hit := range hits {
		if hit.Share >= 0.4 || hit.Terms >= 2 && hit.score >= hits[0].score/2 {
			records = append(records, hit.Record)
		}
	}
	return records, err
}
