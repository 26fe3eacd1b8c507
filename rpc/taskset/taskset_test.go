package taskset

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/testseed"
)

type set = []*rpc.TaskRange

// randomSet returns a normal set, and its members as found the slow way.
func randomSet(t *testing.T, random *rand.Rand) (set, map[uint32]bool) {
	var ranges set
	members := map[uint32]bool{}
	for range random.IntN(5) {
		first := random.Uint32N(80)
		r := &rpc.TaskRange{First: first, Last: first + random.Uint32N(60)*random.Uint32N(2), Step: random.Uint32N(7)}
		for i := r.First; i <= r.Last; i += max(r.Step, 1) {
			members[i] = true
		}
		ranges = append(ranges, r)
	}
	s, err := Normalize(ranges)
	if err != nil {
		t.Fatal(err)
	}
	return s, members
}

func check(t *testing.T, what string, s set, want map[uint32]bool) {
	t.Helper()
	for i, r := range s {
		if r.Step == 0 || r.First > r.Last || (r.Last-r.First)%r.Step != 0 || i > 0 && s[i-1].Last >= r.First {
			t.Fatalf("%s is not normal: %v", what, s)
		}
	}
	if got := slices.Collect(All(s)); !slices.Equal(got, slices.Sorted(maps.Keys(want))) || int(Count(s)) != len(want) {
		t.Fatalf("%s is %v, of %d; want %v", what, got, Count(s), slices.Sorted(maps.Keys(want)))
	}
	for i := range uint32(150) {
		if Contains(s, i) != want[i] {
			t.Fatalf("%s: Contains(%v, %d) is wrong", what, s, i)
		}
	}
}

func TestAgainstPlainSets(t *testing.T) {
	random := testseed.Rand(t)
	for range 5000 {
		a, inA := randomSet(t, random)
		b, inB := randomSet(t, random)
		both, onlyA := maps.Clone(inA), maps.Clone(inA)
		maps.DeleteFunc(both, func(i uint32, _ bool) bool { return !inB[i] })
		maps.DeleteFunc(onlyA, func(i uint32, _ bool) bool { return inB[i] })
		check(t, "the intersection", Intersect(a, b), both)
		if Overlap(a, b) != (len(both) > 0) {
			t.Fatalf("%s and %s have %d indexes in common, which Overlap denies", Format(a), Format(b), len(both))
		}
		check(t, "the difference", Subtract(a, b), onlyA)
		check(t, "the first argument", a, inA)
		check(t, "the second argument", b, inB)
	}
}

func TestLargeArraysStaySmall(t *testing.T) {
	s := set{{First: 0, Last: 999_999, Step: 1}}
	for i := range uint32(1000) {
		s = Subtract(s, One(i))
	}
	if len(s) != 1 || Format(s) != "1000-999999" {
		t.Errorf("after the first tasks: %v", s)
	}
	if odd := Subtract(s, set{{First: 0, Last: 999_998, Step: 2}}); len(odd) != 1 || Format(odd) != "1001-999999:2" {
		t.Errorf("without the even tasks: %d ranges", len(odd))
	}
}

func TestNormalizeRefuses(t *testing.T) {
	for name, ranges := range map[string]set{
		"backwards":    {{First: 5, Last: 1}},
		"too high":     {{Last: limits.ArrayIndex + 1}},
		"too repeated": slices.Repeat(set{{Last: limits.ArrayIndex}}, 10_000),
	} {
		if _, err := Normalize(ranges); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestFormat(t *testing.T) {
	for want, ranges := range map[string]set{
		"":                      nil,
		"1-3,7":                 {{First: 7, Last: 7}, {First: 1, Last: 3}},
		"1,7-9":                 {{First: 1, Last: 1}, {First: 7, Last: 7}, {First: 8, Last: 9}},
		"1,3,5,7,9":             {{First: 1, Last: 10, Step: 2}},
		"0-1,10,20,30,40,50,60": {{Last: 1}, {First: 10, Last: 60, Step: 10}},
		"0-100:10":              {{Last: 100, Step: 10}},
	} {
		if s, err := Normalize(ranges); err != nil || Format(s) != want {
			t.Errorf("Format(%v) = %s, %v; want %s", ranges, Format(s), err, want)
		}
	}
}
