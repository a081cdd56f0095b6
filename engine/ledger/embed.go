package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"math"
	"slices"

	"keel/config/progress"
	"keel/engine/ledger/cache"
	"keel/policy"
	"keel/policy/record"
)

// Embedder turns texts into vectors.
type Embedder struct {
	// Model names the vectors in the cache.
	Model string
	Embed func(ctx context.Context, texts []string) ([][]float32, error)
}

const (
	vectorSchema = "CREATE TABLE vectors (text_sum BLOB PRIMARY KEY, vector BLOB)"
	embedBatch   = 64
)

// Vectors gives the active records and the vector of each. It asks only for those that it has not kept.
func (l *Ledger) Vectors(ctx context.Context) ([]record.Record, [][]float32, error) {
	defer progress.Begin(ctx, "Embedding the records").End()
	records, err := l.where(ctx, "weight > 0")
	if err != nil {
		return nil, nil, err
	}
	db, err := cache.Open(ctx, cache.Path(l.dir, "vectors", vectorSchema, l.Embedder.Model+l.Repo.CommonDir)+".sqlite", vectorSchema)
	if err != nil {
		return nil, nil, err
	}
	defer db.Close()
	rows, err := cache.Rows(ctx, db, func(row *[2][]byte) []any { return []any{&row[0], &row[1]} }, "SELECT * FROM vectors")
	if err != nil {
		return nil, nil, err
	}
	held := map[[sha256.Size]byte][]float32{}
	for _, row := range rows {
		vector := make([]float32, len(row[1])/4)
		_, _ = binary.Decode(row[1], binary.LittleEndian, vector) // The length fits.
		held[[sha256.Size]byte(row[0])] = vector
	}
	text := func(r record.Record) string { return policy.Clip(r.Text(), 4000) }
	var missing []string
	for _, r := range records {
		if held[sha256.Sum256([]byte(text(r)))] == nil {
			missing = append(missing, text(r))
		}
	}
	for texts := range slices.Chunk(missing, embedBatch) {
		vectors, err := l.Embedder.Embed(ctx, texts)
		if err == nil {
			err = cache.Write(ctx, db, func(tx *sql.Tx) (err error) {
				for i := 0; i < len(texts) && err == nil; i++ {
					sum := sha256.Sum256([]byte(texts[i]))
					data, _ := binary.Append(nil, binary.LittleEndian, vectors[i])
					held[sum] = vectors[i]
					_, err = tx.ExecContext(ctx, "REPLACE INTO vectors VALUES (?, ?)", sum[:], data)
				}
				return err
			})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	vectors := make([][]float32, len(records))
	for i, r := range records {
		vectors[i] = held[sha256.Sum256([]byte(text(r)))]
	}
	return records, vectors, nil
}

// nearest lists up to limit active records by how close their meaning is to a question's.
func (l *Ledger) nearest(ctx context.Context, question string, limit int) ([]record.Record, error) {
	records, vectors, err := l.Vectors(ctx)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	asked, err := l.Embedder.Embed(ctx, []string{policy.Clip(question, 4000)})
	if err != nil {
		return nil, err
	}
	closeness := map[string]float64{}
	for i, r := range records {
		closeness[r.ID] = cosine(asked[0], vectors[i])
	}
	records = slices.DeleteFunc(records, func(r record.Record) bool { return closeness[r.ID] <= 0 })
	slices.SortStableFunc(records, func(a, b record.Record) int { return cmp.Compare(closeness[b.ID], closeness[a.ID]) })
	return records[:min(len(records), limit)], nil
}

func cosine(a, b []float32) float64 {
	var dot, aa, bb float32
	for i := range min(len(a), len(b)) {
		dot, aa, bb = dot+a[i]*b[i], aa+a[i]*a[i], bb+b[i]*b[i]
	}
	return float64(dot) / cmp.Or(math.Sqrt(float64(aa)*float64(bb)), 1)
}
