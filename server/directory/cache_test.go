package directory

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestUnknownNamesTakeFewLookupsAndLittleMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		fetch := func(_ context.Context, key string) (int, bool, error) {
			if key == "known" {
				return 1, true, nil
			}
			if running.Add(1) > mostNamed {
				t.Error("too many lookups run at once")
			}
			defer running.Add(-1)
			<-time.After(time.Second)
			return 0, false, nil
		}
		c := &cache[int]{
			fetch: fetch, timeout: FullWait, outages: &outageLog{log: slog.New(slog.DiscardHandler)}, running: make(chan struct{}, mostNamed),
		}
		for n := range 3 * sweepSize {
			if got, err := c.get(t.Context(), "known", time.Millisecond); got != 1 {
				t.Fatalf("a known name waits behind unknown ones: %v", err)
			}
			// This caller gives up long before its answer comes.
			ctx, cancel := context.WithTimeout(t.Context(), time.Second/mostNamed/2)
			_, _ = c.get(ctx, strconv.Itoa(n), FullWait)
			cancel()
		}
		<-time.After(time.Minute)
		if len(c.entries) > sweepSize {
			t.Errorf("the cache has %d entries", len(c.entries))
		}
	})
}
