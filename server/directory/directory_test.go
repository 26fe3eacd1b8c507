package directory

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestUser(t *testing.T) {
	const stranger = 3_999_999_999
	directory := New()
	root, err := directory.User(t.Context(), 0, stranger)
	if err != nil || root.Name != "root" || root.Group.Gid != stranger || len(root.Groups) < 2 || root.Groups[1].Name != "root" {
		t.Errorf("root in a strange group is {%v}, %v", root, err)
	}
	nobody, err := directory.User(t.Context(), stranger, 0)
	if err != nil || nobody.Name != "3999999999" || len(nobody.Groups) != 1 || nobody.Group.Name != "root" {
		t.Errorf("an unknown uid is {%v}, %v", nobody, err)
	}
	for name, want := range map[string]bool{"root": true, "no such user": false, "--help": false} {
		if got, err := directory.Find(t.Context(), name); (got != nil) != want || err != nil {
			t.Errorf("Find(%q) = %v, %v", name, got, err)
		}
	}
}

func TestCacheSharesLookupsAndRidesOutOutages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lookups, down := 0, false
		c := &cache[string, int]{fetch: func(context.Context, string) (int, bool, error) {
			if lookups++; down {
				return 0, false, errors.New("down")
			}
			return lookups, true, nil
		}}
		expect := func(after time.Duration, want int) {
			t.Helper()
			<-time.After(after)
			if got, err := c.get(t.Context(), "key"); got != want || (err != nil) != (want == 0) {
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
