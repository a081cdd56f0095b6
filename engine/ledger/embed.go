package ledger

import "context"

// Embedder turns texts into vectors.
type Embedder struct {
	// Model names the vectors in the cache.
	Model string
	Embed func(ctx context.Context, texts []string) ([][]float32, error)
}
