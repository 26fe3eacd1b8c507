package lease

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWitnesses(t *testing.T) {
	health := map[rune]Health{'+': Live, '~': Away, '?': Missing, '-': Gone}
	for _, c := range []struct{ what, nodes, current, want string }{
		{"alone", "+", "", ""},
		{"all the others of a small cluster", "++++", "", "n2 n3 n4"},
		{"at even distances in a large one", "++++++++++++", "", "n11 n3 n5 n7 n9"},
		{"a full set stays", "++++++++++++", "n2 n3 n4 n5 n6", "n2 n3 n4 n5 n6"},
		{"a restarting one stays", "+~++++++++++", "n2 n3 n4 n5 n6", "n2 n3 n4 n5 n6"},
		{"a missing one is replaced", "+?+++++", "n2 n3 n4 n5 n6", "n3 n4 n5 n6 n7"},
		{"missing ones stay if there are no others", "+???", "n2 n3 n4", "n2 n3 n4"},
		{"one that was given up goes", "+-++", "n2 n3 n4", "n3 n4"},
	} {
		var nodes []Candidate
		for i, mark := range c.nodes {
			nodes = append(nodes, Candidate{Name: fmt.Sprint("n", i+1), Health: health[mark]})
		}
		if got := strings.Join(NewRing(nodes).Witnesses("n1", strings.Fields(c.current)), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.what, got, c.want)
		}
	}
}

func TestWitnessesSpreadOverSwitches(t *testing.T) {
	var nodes []Candidate
	for i := range 60 {
		nodes = append(nodes, Candidate{Name: fmt.Sprint("n", i), Leaf: fmt.Sprint("s", i%6), Health: Live})
	}
	ring, duties := NewRing(nodes), map[string]int{}
	for _, node := range nodes {
		// Each starts with witnesses under one switch, as if those had booted first.
		first := slices.DeleteFunc([]string{"n0", "n6", "n12", "n18", "n24", "n30"}, func(name string) bool { return name == node.Name })
		chosen := ring.Witnesses(node.Name, first[:MaxWitnesses])
		if ring.leaves(chosen) != MaxWitnesses || slices.Contains(chosen, node.Name) {
			t.Errorf("%s has witnesses %v", node.Name, chosen)
		}
		if again := ring.Witnesses(node.Name, chosen); !slices.Equal(again, chosen) {
			t.Errorf("%s goes on from %v to %v", node.Name, chosen, again)
		}
		for _, name := range chosen {
			duties[name]++
		}
	}
	for name, count := range duties {
		if count != MaxWitnesses {
			t.Errorf("%s is a witness of %d nodes", name, count)
		}
	}
}
