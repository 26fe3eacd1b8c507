package directory

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCacheSharesLookupsAndRidesOutOutages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lookups, down := 0, false
		c := &cache[int]{timeout: FullWait, outages: &outageLog{log: slog.New(slog.DiscardHandler)}, fetch: func(context.Context, string) (int, bool, error) {
			if lookups++; down {
				return 0, false, errors.New("down")
			}
			return lookups, true, nil
		}}
		expect := func(after time.Duration, want int) {
			t.Helper()
			<-time.After(after)
			if got, err := c.get(t.Context(), "key", FullWait); got != want || (err != nil) != (want == 0) {
				t.Errorf("got %d, %v; want %d", got, err, want)
			}
		}
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { expect(0, 1) })
		}
		callers.Wait()
		expect(foundLife+time.Second, 2)
		down = true
		expect(outageLife-time.Minute, 2)
		expect(2*time.Minute, 0)
	})
}
