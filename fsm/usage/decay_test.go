package usage

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/rpc/testseed"
)

func TestDecayAgreesWithFloatingPoint(t *testing.T) {
	testseed.Rapid(t)
	rapid.Check(t, func(t *rapid.T) {
		halfLife := rapid.Int64Range(int64(time.Second), int64(50*365*24*time.Hour)).Draw(t, "half-life")
		elapsed := rapid.Int64Range(0, math.MaxInt64).Draw(t, "elapsed")
		rate := rapid.Uint64Range(0, 1e9).Draw(t, "rate")
		halvings := float64(elapsed) / float64(halfLife)
		if got, want := float64(remaining(elapsed, halfLife))/one, math.Exp2(-halvings); math.Abs(got-want) > 1e-12 {
			t.Fatalf("%g remains, not %g", got, want)
		}
		want := float64(rate) * -math.Expm1(-halvings*math.Ln2) * time.Duration(halfLife).Seconds() / math.Ln2
		// The integral is exact to some tens of nanoseconds.
		if got := float64(accrued(rate, elapsed, halfLife)); math.Abs(got-want) > 1+want*1e-9+float64(rate)*1e-7 {
			t.Fatalf("%g accrued, not %g", got, want)
		}
	})
}
