package cgroup

import (
	"testing"
	"time"
)

func TestSampledTimesAddUpToTheMeasuredTotal(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, test := range []struct{ total, inUser, inSystem, user, system time.Duration }{
		{time.Second, 600 * time.Millisecond, 200 * time.Millisecond, 750 * time.Millisecond, 250 * time.Millisecond},
		{time.Second, 0, 4 * time.Millisecond, 0, time.Second},
		{time.Millisecond, 0, 0, time.Millisecond, 0},
		{20 * year, 9 * year, 9 * year, 10 * year, 10 * year},
	} {
		user, system := splitTime(test.total, uint64(test.inUser), uint64(test.inSystem))
		if user != test.user || system != test.system {
			t.Errorf("%+v: got %v and %v", test, user, system)
		}
	}
}
