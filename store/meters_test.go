package store_test

import (
	"errors"
	"testing"
	"time"

	"keel/store"
	"keel/store/storetest"
)

func TestAMeterStopsAtItsCapUntilTheNextMonth(t *testing.T) {
	s, january := storetest.Open(t), time.Date(2027, 1, 31, 23, 0, 0, 0, time.UTC)
	for i, step := range []struct {
		now    time.Time
		amount int64
		want   error
	}{
		{january, 6, store.ErrCapped}, {january, 3, nil}, {january, 3, store.ErrCapped}, {january, 2, nil},
		{january.In(time.FixedZone("east", 7200)), 1, store.ErrCapped}, {january.Add(time.Hour), 5, nil},
	} {
		if err := s.Update(t.Context(), func(tx store.Tx) error { return tx.Use(t.Context(), "m", step.now, step.amount, 5) }); !errors.Is(err, step.want) {
			t.Errorf("step %d: %v", i, err)
		}
	}
}
