package usage

import (
	"math"
	"math/big"
	"math/bits"
	"time"
)

// Usage decays by half in each half-life. It is computed in fixed point, since floating point may
// round differently on another controller's processor. A fraction is a uint64 in units of 2^-63.
const one = 1 << 63

// ln2 is the natural logarithm of 2, as a fraction.
const ln2 = 0x58B90BFBE8E7BCD6

// halvings[k] is 2^(-2^-(k+1)): what is left after a half, a quarter, an eighth... of a half-life.
var halvings = func() (table [56]uint64) {
	root := new(big.Int).SetUint64(one / 2)
	for k := range table {
		table[k] = root.Sqrt(root.Lsh(root, 63)).Uint64()
	}
	return table
}()

// scale returns value × fraction, rounded.
func scale(value, fraction uint64) uint64 {
	high, low := bits.Mul64(value, fraction)
	return (high<<1 | low>>63) + low>>62&1
}

// remaining returns the fraction of usage that is left after some time.
func remaining(elapsed, halfLife int64) uint64 {
	if elapsed <= 0 {
		return one
	}
	whole := elapsed / halfLife
	part, _ := bits.Div64(uint64(elapsed%halfLife), 0, uint64(halfLife)) // in units of 2^-64
	fraction := uint64(one) >> min(whole, 64)
	for _, factor := range halvings {
		if part&one != 0 {
			fraction = scale(fraction, factor)
		}
		part <<= 1
	}
	return fraction
}

// accrued returns the usage that a steady rate per second leaves after some time, decaying as it goes.
func accrued(rate uint64, elapsed, halfLife int64) uint64 {
	// The integral of the decay over that time: (1 - remaining) × halfLife / ln 2, in nanoseconds.
	high, low := bits.Mul64(one-remaining(elapsed, halfLife), uint64(halfLife))
	effective, _ := bits.Div64(high, low, ln2)
	high, low = bits.Mul64(rate, effective)
	if high >= uint64(time.Second) {
		return math.MaxUint64
	}
	usage, rest := bits.Div64(high, low, uint64(time.Second))
	return saturatingAdd(usage, 2*rest/uint64(time.Second))
}

func saturatingAdd(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

// DecayStep returns how often spending decays: 2,048 times in a half-life, which is about every 5 minutes for a week. In steps
// that are the same for all, the result does not depend on when or how often it is worked out.
func DecayStep(halfLife int64) int64 { return max(halfLife/2048, int64(time.Second)) }

// Decay returns a function that gives what is left at one time of an amount that was spent at an earlier one. A
// half-life of zero means no decay.
func Decay(from, to, halfLife int64) func(int64) int64 {
	fraction := uint64(one)
	if step := DecayStep(halfLife); halfLife > 0 && to/step > from/step {
		fraction = remaining((to/step-from/step)*step, halfLife)
	}
	return func(amount int64) int64 { return int64(scale(uint64(amount), fraction)) }
}
