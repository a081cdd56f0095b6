package policy

import "cmp"

// Usage counts tokens and money. InputTokens leaves out the cached ones.
type Usage struct {
	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_tokens"`
	CacheWriteTokens int64 `json:"cache_write_tokens"`
	// CostUSD is the cost as far as it is known.
	CostUSD float64 `json:"cost_usd"`
	// Unpriced says that some of the usage has no known price, so CostUSD is only a floor.
	Unpriced bool `json:"unpriced,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		InputTokens:      u.InputTokens + v.InputTokens,
		OutputTokens:     u.OutputTokens + v.OutputTokens,
		CacheReadTokens:  u.CacheReadTokens + v.CacheReadTokens,
		CacheWriteTokens: u.CacheWriteTokens + v.CacheWriteTokens,
		CostUSD:          u.CostUSD + v.CostUSD,
		Unpriced:         u.Unpriced || v.Unpriced,
	}
}

// Uncached counts the tokens that were not read from the provider's cache.
func (u Usage) Uncached() int64 {
	return u.InputTokens + u.OutputTokens + u.CacheWriteTokens
}

// Cost returns the cost, or nil where it is unknown: an unknown price is never shown as 0.
func (u Usage) Cost() *float64 {
	if u.Unpriced {
		return nil
	}
	return &u.CostUSD
}

// Price is what a model costs, in USD per million tokens. A cache price of 0 counts as Input.
type Price struct {
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	CacheRead  float64 `json:"cache_read,omitempty"`
	CacheWrite float64 `json:"cache_write,omitempty"`
}

// Priced gives the tokens their cost by the model's price, or marks them as unpriced.
func (u Usage) Priced(prices map[string]Price, model string) Usage {
	price, known := prices[model]
	u.Unpriced = !known && u.Uncached()+u.CacheReadTokens > 0
	u.CostUSD = (float64(u.InputTokens)*price.Input +
		float64(u.OutputTokens)*price.Output +
		float64(u.CacheReadTokens)*cmp.Or(price.CacheRead, price.Input) +
		float64(u.CacheWriteTokens)*cmp.Or(price.CacheWrite, price.Input)) / 1e6
	return u
}
