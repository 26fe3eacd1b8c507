package lease

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

func candidate(number int) Candidate {
	return Candidate{Witness: peer.Witness{Name: fmt.Sprint("n", number)}, Health: Live}
}

func TestWitnesses(t *testing.T) {
	health := map[rune]Health{'+': Live, '~': Away, '-': Gone}
	for _, c := range []struct{ what, nodes, current, want string }{
		{"alone", "+", "", ""},
		{"all the others of a small cluster", "++++", "", "n2 n3 n4"},
		{"at even distances in a large one", "++++++++++++", "", "n11 n3 n5 n7 n9"},
		{"a good set stays", "++++++++++++", "n10 n2 n3 n7 n8", "n10 n2 n3 n7 n8"},
		{"the nodes that joined with it do not", "++++++++++++", "n2 n3 n4 n5 n6", "n11 n3 n5 n7 n9"},
		{"a restarting one stays", "+~++++++++++", "n10 n2 n3 n7 n8", "n10 n2 n3 n7 n8"},
		{"all stay while a new leader has heard from few", "++~~~~~~~~~~", "n10 n2 n3 n7 n8", "n10 n2 n3 n7 n8"},
		{"a restarting one is not chosen", "+~++", "", "n3 n4"},
		{"one that is gone is replaced", "+-+++++", "n2 n3 n4 n5 n6", "n3 n4 n5 n6 n7"},
		{"or else dropped", "+++---", "n2 n3 n4 n5 n6", "n2 n3"},
	} {
		var nodes []Candidate
		for i, mark := range c.nodes {
			nodes = append(nodes, candidate(i+1))
			nodes[i].Health = health[mark]
		}
		if got := strings.Join(NewChooser(nodes).Choose("n1", strings.Fields(c.current)).Names, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.what, got, c.want)
		}
	}
}

func TestWitnessesSpreadOverSwitches(t *testing.T) {
	var nodes []Candidate
	for i := range 60 {
		nodes = append(nodes, candidate(i))
		nodes[i].Rack = fmt.Sprint("s", i/10)
	}
	chooser, duties := NewChooser(nodes), map[string]int{}
	for _, node := range nodes {
		// Each starts with witnesses under one switch, as if those had booted first.
		first := slices.DeleteFunc([]string{"n0", "n1", "n2", "n3", "n4", "n5"}, func(name string) bool { return name == node.Name })
		racks := map[string]bool{node.Rack: true}
		for _, name := range chooser.Choose(node.Name, first[:MaxWitnesses]).Names {
			duties[name]++
			racks[chooser.members[name].Rack] = true
		}
		if len(racks) != 6 {
			t.Errorf("%s and its witnesses are under %v", node.Name, racks)
		}
	}
	for name, count := range duties {
		if count != MaxWitnesses {
			t.Errorf("%s is a witness of %d nodes", name, count)
		}
	}
}

// stranded returns a node of a lost group that has too few witnesses outside it, or "".
func stranded(lost []Candidate, witnesses map[string][]string) string {
	for _, node := range lost {
		left := slices.DeleteFunc(slices.Clone(witnesses[node.Name]), func(name string) bool {
			return slices.ContainsFunc(lost, func(other Candidate) bool { return other.Name == name })
		})
		if 2*len(left) <= len(witnesses[node.Name]) {
			return node.Name
		}
	}
	return ""
}

// Nodes join in batches, in any order and into racks of any size, and some leave.
func TestLosingUpToHalfTheNodesStrandsNoJob(t *testing.T) {
	for seed := range testseed.Range(t, 400) {
		random := rand.New(rand.NewPCG(seed, 0))
		size, racks := 3+random.IntN(40), random.IntN(5)
		numbers, rackOf := random.Perm(size), []func(i int) int{
			func(i int) int { return i * racks / size }, func(i int) int { return i % racks }, func(int) int { return random.IntN(racks) },
		}[random.IntN(3)]
		if seed%2 == 0 {
			slices.Sort(numbers)
		}
		var nodes []Candidate
		witnesses := map[string][]string{}
		for i, number := range numbers {
			node := candidate(number)
			node.JoinTime = int64(i)
			if racks > 0 {
				node.Rack = fmt.Sprint("s", rackOf(i))
			}
			nodes = append(nodes, node)
			if len(nodes) > 3 && random.IntN(8) == 0 {
				at := random.IntN(len(nodes))
				nodes = slices.Delete(nodes, at, at+1)
			}
			if i == size-1 || random.IntN(4) == 0 {
				checkChoices(t, seed, nodes, witnesses)
			}
		}
	}
}

func checkChoices(t *testing.T, seed uint64, nodes []Candidate, witnesses map[string][]string) {
	t.Helper()
	chooser, racks := NewChooser(nodes), map[string][]Candidate{}
	for _, node := range nodes {
		chosen := chooser.Choose(node.Name, witnesses[node.Name]).Names
		if len(slices.Compact(slices.Clone(chosen))) != min(MaxWitnesses, len(nodes)-1) || slices.Contains(chosen, node.Name) {
			t.Fatalf("seed %d: %s of %d nodes has the witnesses %v", seed, node.Name, len(nodes), chosen)
		}
		if again := chooser.Choose(node.Name, chosen).Names; !slices.Equal(again, chosen) {
			t.Fatalf("seed %d: %s goes on from %v to %v", seed, node.Name, chosen, again)
		}
		witnesses[node.Name], racks[node.Rack] = chosen, append(racks[node.Rack], node)
	}
	var groups [][]Candidate
	for _, rack := range racks {
		if rack[0].Rack != "" && 2*len(rack) <= len(nodes) {
			groups = append(groups, rack)
		}
	}
	for first := 0; first+len(nodes)/2 <= len(nodes); first++ {
		groups = append(groups, nodes[first:first+len(nodes)/2])
	}
	for _, lost := range groups {
		if name := stranded(lost, witnesses); name != "" {
			t.Fatalf("seed %d: of %d nodes, losing %v strands %s, whose witnesses are %v", seed, len(nodes), lost, name, witnesses[name])
		}
	}
}

// Without a topology, racks most likely hold nodes with neighbouring names, whatever order they boot in.
// Spreading witnesses by name is a best effort, which falls short in a few random clusters of a thousand. So
// the fixed clusters must all pass, and fresh ones nearly all.
func TestLosingAThirdOfTheNodesByNameStrandsNoJob(t *testing.T) {
	const clusters, tolerated = 60, 3
	for seed := range uint64(clusters) {
		if err := loseEachThirdByName(seed); err != nil {
			t.Error(err)
		}
	}
	var failures []error
	for seed := range testseed.Range(t, clusters) {
		if err := loseEachThirdByName(seed); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > tolerated {
		t.Error(errors.Join(failures...))
	}
}

func loseEachThirdByName(seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	var nodes []Candidate
	for i, place := range random.Perm(9 + random.IntN(60)) {
		nodes = append(nodes, candidate(i))
		nodes[i].JoinTime = int64(place)
	}
	chooser, witnesses := NewChooser(nodes), map[string][]string{}
	for _, node := range nodes {
		witnesses[node.Name] = chooser.Choose(node.Name, nil).Names
	}
	for first := 0; first+len(nodes)/3 <= len(nodes); first++ {
		if name := stranded(nodes[first:first+len(nodes)/3], witnesses); name != "" {
			return fmt.Errorf("seed %d: of %d nodes, losing a third from n%d on strands %s", seed, len(nodes), first, name)
		}
	}
	return nil
}

func BenchmarkChoose(b *testing.B) {
	var nodes []Candidate
	for i, place := range rand.New(rand.NewPCG(1, 0)).Perm(10_000) {
		nodes = append(nodes, candidate(i))
		nodes[i].Rack, nodes[i].JoinTime = fmt.Sprint("s", i/40), int64(place)
	}
	chooser := NewChooser(nodes)
	for i := 0; b.Loop(); i++ {
		chooser.Choose(nodes[i%len(nodes)].Name, nil)
	}
}
