package stall

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func taking(d time.Duration, err error) func() error {
	return func() error {
		time.Sleep(d)
		return err
	}
}

func expect(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestWaitingFollowsTheOldestCallAndItsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watch
		go func() { _ = w.Do(taking(time.Minute, nil)) }()
		_ = w.Do(taking(time.Second, nil))
		expect(t, "after another call has finished", w.Waiting(), time.Second)
		w.Progress()
		expect(t, "after progress", w.Waiting(), 0)
		time.Sleep(time.Hour)
		expect(t, "while idle", w.Waiting(), 0)
	})
}

func TestCallsThatKeepFailingAreAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watch
		for range 3 {
			_ = w.Do(taking(time.Second, errors.New("the disk is full")))
		}
		expect(t, "after three failures", w.Waiting(), 3*time.Second)
		_ = w.Do(taking(time.Second, nil))
		expect(t, "after a success", w.Waiting(), 0)
	})
}

func TestOnlySeveralSlowCallsInARowAreUsual(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watch
		for _, d := range []time.Duration{time.Millisecond, time.Hour, time.Second} {
			_ = w.Do(taking(d, nil))
		}
		expect(t, "after two slow calls", w.Usual(), time.Millisecond)
		_ = w.Do(taking(time.Second, nil))
		expect(t, "after three", w.Usual(), time.Second)
		expect(t, "the slowest", w.Slowest(), time.Hour)
	})
}
