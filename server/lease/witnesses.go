package lease

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
)

// MaxWitnesses is the size of a full set of witnesses.
const MaxWitnesses = 5

// Health is how fit a node is to be a witness.
type Health int

// The degrees of health.
const (
	Gone    Health = iota // given up, or unknown
	Missing               // silent for so long that it is worth replacing
	Away                  // not heard from just now, as during a restart
	Live
)

// Candidate is a node, and the leaf switch that it is under, if any.
type Candidate struct {
	Name   string
	Leaf   string
	Health Health
}

// Ring chooses witnesses. It holds the live nodes in order of switch, so that nodes at even distances
// around it are under different switches, and each is chosen about equally often.
type Ring struct {
	live   []Candidate
	byName map[string]Candidate
}

// NewRing returns a ring of the cluster's nodes.
func NewRing(nodes []Candidate) *Ring {
	r := &Ring{byName: make(map[string]Candidate, len(nodes))}
	for _, node := range nodes {
		r.byName[node.Name] = node
		if node.Health == Live {
			r.live = append(r.live, node)
		}
	}
	slices.SortFunc(r.live, compareCandidates)
	return r
}

func compareCandidates(a, b Candidate) int {
	if c := cmp.Compare(a.Leaf, b.Leaf); c != 0 {
		return c
	}
	return hostlist.Compare(a.Name, b.Name)
}

// Witnesses returns, sorted, the witnesses that a node should have in place of its current ones. It
// keeps as many of those as it can. One that is merely missing stays unless there is another to take
// its place: a set that shrank whenever nodes vanished would let a few speak for many.
func (r *Ring) Witnesses(node string, current []string) []string {
	ideal := r.ideal(node)
	chosen := r.withHealth(current, Away, Live)
	if len(ideal) == MaxWitnesses && r.leaves(ideal) > r.leaves(chosen) && len(chosen) == MaxWitnesses {
		chosen = nil
	}
	missing, room := r.withHealth(current, Missing), len(current)
	for _, name := range ideal {
		if len(chosen) < MaxWitnesses && !slices.Contains(chosen, name) {
			chosen = append(chosen, name)
		}
	}
	chosen = append(chosen, missing[:max(0, min(len(missing), room-len(chosen)))]...)
	slices.Sort(chosen)
	return chosen
}

// ideal returns live nodes at even distances around the ring from the given one.
func (r *Ring) ideal(node string) []string {
	at, present := slices.BinarySearchFunc(r.live, r.byName[node], compareCandidates)
	others := len(r.live)
	if present {
		at, others = at+1, others-1
	}
	count := min(others, MaxWitnesses)
	names := make([]string, count)
	for i := range names {
		names[i] = r.live[(at+(i+1)*(others+1)/(count+1)-1)%len(r.live)].Name
	}
	return names
}

func (r *Ring) withHealth(names []string, wanted ...Health) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(wanted, r.byName[name].Health) })
}

func (r *Ring) leaves(names []string) int {
	leaves := make([]string, len(names))
	for i, name := range names {
		leaves[i] = r.byName[name].Leaf
	}
	slices.Sort(leaves)
	return len(slices.Compact(leaves))
}
