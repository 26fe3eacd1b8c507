package resource

import (
	"slices"
	"testing"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

var someNames = []Name{AnyGPU, {Kind: KindGPU, Label: "a100"}, License("ansys"), License("matlab")}

// naive is a vector as a plain array: CPUs, memory, and a count for each of someNames.
type naive [6]int64

func (n naive) vector() Vector {
	v := Vector{CPUs: n[0], MemoryMB: n[1]}
	for i, name := range slices.Backward(someNames) {
		v = v.Plus(Vector{Counts: Count(name, n[2+i])})
	}
	return v
}

func naiveOf(v Vector) naive {
	n := naive{v.CPUs, v.MemoryMB}
	for name, number := range v.Counts.All() {
		n[2+slices.Index(someNames, name)] += number
	}
	return n
}

func TestArithmeticAgreesWithPlainArrays(t *testing.T) {
	random := testseed.Rand(t)
	for range 5000 {
		var a, b, sum, difference, least naive
		holds := true
		for i := range a {
			a[i], b[i] = random.Int64N(4)-1, random.Int64N(2)
			sum[i], difference[i], least[i] = a[i]+b[i], a[i]-b[i], min(a[i], b[i])
			holds = holds && (a[i] >= b[i] || i >= 2 && b[i] == 0)
		}
		v, w := a.vector(), b.vector()
		got := []naive{naiveOf(v.Plus(w)), naiveOf(v.Minus(w)), naiveOf(v.Min(w)), naiveOf(v), naiveOf(w)}
		if want := []naive{sum, difference, least, a, b}; !slices.Equal(got, want) {
			t.Fatalf("the sum, difference, minimum and operands are %v, not %v", got, want)
		}
		if v.Holds(w) != holds || !v.Minus(v).IsZero() || w.IsZero() != (b == naive{}) {
			t.Fatalf("%v and %v compare wrongly", a, b)
		}
	}
}

func TestGPUsAreASetOnANodeAndANumberOverNodes(t *testing.T) {
	node := OfHardware(&rpc.Hardware{Cpus: 8, MemoryMb: 100, GpuTypes: []string{"", "", "", ""}})
	allocation := &rpc.Allocation{Cpus: 2, MemoryMb: 10, GpuIndexes: []uint32{1, 3}}
	free := node.Minus(OfAllocation(allocation))
	if !slices.Equal(free.GPUs.Indexes(), []uint32{0, 2}) || free.Holds(OfAllocation(allocation)) {
		t.Errorf("GPUs %v are free after 1 and 3 were taken", free.GPUs.Indexes())
	}
	if sum := Sum([]*rpc.Allocation{allocation, allocation}); sum.GPUCount() != 4 || sum.CPUs != 4 || sum.MemoryMB != 20 {
		t.Errorf("two nodes add up to %d GPUs, %d CPUs and %d MiB", sum.GPUCount(), sum.CPUs, sum.MemoryMB)
	}
}
