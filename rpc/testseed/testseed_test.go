package testseed

import (
	"slices"
	"testing"
)

func TestSeedsAreFixedUnlessTheVariableIsSet(t *testing.T) {
	t.Setenv(variable, "")
	fixed := Rand(t).Uint64()
	if seeds := slices.Collect(Range(t, 3)); !slices.Equal(seeds, []uint64{0, 1, 2}) || Or(t, 7) != 7 || Rand(t).Uint64() != fixed {
		t.Errorf("without %s, the seeds are %v and %d", variable, seeds, Or(t, 7))
	}

	t.Setenv(variable, "500")
	fresh := Rand(t).Uint64()
	if seeds := slices.Collect(Range(t, 3)); !slices.Equal(seeds, []uint64{500, 501, 502}) || Or(t, 7) != 500 {
		t.Errorf("with %s=500, the seeds are %v and %d", variable, seeds, Or(t, 7))
	}
	if fresh == fixed || Rand(t).Uint64() != fresh {
		t.Errorf("%s does not decide what a generator gives", variable)
	}
}
