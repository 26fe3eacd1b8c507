package table

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
)

type number int

func (a number) Compare(b number) int { return cmp.Compare(a, b) }

type inner struct {
	flag bool
	Set[number]
	others Set[number]
}

type outer struct {
	label string
	names Map[int, string]
	inner
}

func (o *outer) add(from, to int) {
	for n := from; n < to; n++ {
		o.names.Set(n, o.label)
		o.Add(number(n))
		o.others.Add(number(-n))
	}
}

func (o *outer) String() string {
	return fmt.Sprint(o.flag, slices.Collect(o.names.Values()), slices.Collect(o.All()), slices.Collect(o.others.All()))
}

func TestAForkLeavesEveryContainerOfItsOriginalAlone(t *testing.T) {
	for _, size := range []int{0, 1, 1000} {
		original := &outer{label: "old", inner: inner{flag: true}}
		original.add(0, size)
		want := original.String()

		forked := Fork(original)
		if got := forked.String(); got != want {
			t.Errorf("a fork of %d items holds %s", size, got)
		}
		forked.label = "new"
		forked.add(size/2, size+10)
		forked.names.Delete(0)
		forked.Delete(0)
		forked.others.Delete(0)
		if got := original.String(); got != want {
			t.Errorf("with %d items, the original became %s", size, got)
		}
		if got := []int{forked.names.Len(), forked.Len(), forked.others.Len()}; slices.Min(got) != size+9 || slices.Max(got) != size+9 {
			t.Errorf("with %d items, the fork's containers have %v", size, got)
		}
	}
}
