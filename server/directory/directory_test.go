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

func TestTheHostsNameService(t *testing.T) {
	const stranger = 3_999_999_999
	directory := New(slog.New(slog.DiscardHandler))
	root, err := directory.Owner(t.Context(), 0, stranger)
	for errors.Is(err, ErrNoGroupNames) && errors.Is(err, errSlow) { // the machine is busy
		root, err = directory.Owner(t.Context(), 0, stranger)
	}
	if err != nil || root.Name != "root" || root.Group.Gid != stranger || len(root.Groups) < 2 || root.Groups[1].Name != "root" {
		t.Errorf("root in a strange group is {%v}, %v", root, err)
	}
	if owner, err := directory.Owner(t.Context(), stranger, 0); !errors.Is(err, ErrUnknownUser) {
		t.Errorf("an unknown uid is {%v}, %v", owner, err)
	}
	if name, err := directory.Name(t.Context(), stranger, FullWait); name != "3999999999" || err != nil {
		t.Errorf("an unknown uid is called %q, %v", name, err)
	}
	for name, want := range map[string]bool{
		"root": true, "0": true, "no such user": false, "--help": false, "4294967296": false, "-4294967296": false, " +0": false,
	} {
		if got, err := directory.Find(t.Context(), name, FullWait); (got != nil) != want || err != nil {
			t.Errorf("Find(%q) = %v, %v", name, got, err)
		}
	}
}

func TestASlowLookupHoldsUpOnlyItsFirstCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan int)
		fetch := func(context.Context, string) (int, bool, error) { return <-answers, true, nil }
		c := &cache[int]{timeout: FullWait, outages: &outageLog{log: slog.New(slog.DiscardHandler)}, fetch: fetch}
		expect := func(want int, wait time.Duration) {
			t.Helper()
			began := time.Now()
			got, err := c.get(t.Context(), "key", BriefWait)
			if got != want || (err != nil) != (want == 0) || time.Since(began) != wait {
				t.Errorf("got %d, %v after %s; want %d after %s", got, err, time.Since(began), want, wait)
			}
		}
		expect(0, BriefWait)
		expect(0, 0)
		answers <- 1
		<-time.After(foundLife + time.Second)
		expect(1, staleWait)
		expect(1, 0)
		answers <- 2
		synctest.Wait()
		expect(2, 0)
	})
}

func TestCacheSharesLookupsAndRidesOutOutages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lookups, down := 0, false
		c := &cache[int]{timeout: FullWait, outages: &outageLog{log: slog.New(slog.DiscardHandler)}, fetch: func(context.Context, string) (int, bool, error) {
			lookups++
			if down {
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
		expect(staleLife-time.Minute, 2)
		expect(2*time.Minute, 0)
	})
}
