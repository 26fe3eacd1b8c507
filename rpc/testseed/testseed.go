package testseed

import (
	"flag"
	"iter"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

const variable = "TEST_SEED"

// Or returns the number in TEST_SEED and logs it, or returns fixed if the variable is not set.
func Or(t testing.TB, fixed uint64) uint64 {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return fixed
	}
	// Rapid takes 0 for a request to pick a seed by itself, and the bound leaves Range room to count on.
	seed, err := strconv.ParseUint(text, 10, 62)
	if err != nil || seed == 0 {
		t.Fatalf("%s is %q, which is not a number from 1 to 2^62-1", variable, text)
	}
	t.Logf("repeat this run with %s=%d", variable, seed)
	return seed
}

// Rand returns a generator for one test.
func Rand(t testing.TB) *rand.Rand {
	t.Helper()
	return rand.New(rand.NewPCG(Or(t, 1), 1))
}

// Range returns count consecutive seeds, which begin at TEST_SEED, or else at 0.
func Range(t testing.TB, count uint64) iter.Seq[uint64] {
	t.Helper()
	first := Or(t, 0)
	return func(yield func(uint64) bool) {
		for i := range count {
			if !yield(first + i) {
				return
			}
		}
	}
}

// Rapid sets the seed of pgregory.net/rapid to TEST_SEED, or else to 1, unless the command line gives -rapid.seed.
// That seed is shared by the whole process, so a test must call Rapid before t.Parallel.
func Rapid(t testing.TB) {
	t.Helper()
	seed := Or(t, 1)
	setting := flag.Lookup("rapid.seed")
	if setting == nil {
		t.Fatal("this package's tests do not import pgregory.net/rapid")
	} else if setting.Value.String() == "0" {
		if err := setting.Value.Set(strconv.FormatUint(seed, 10)); err != nil {
			t.Fatal(err)
		}
	}
}
