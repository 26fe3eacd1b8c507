package lease

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/peer"
)

// MaxWitnesses is the size of a full set of witnesses.
const MaxWitnesses = 5

// substitutes is how many other nodes are tried in the place of each witness.
const substitutes = 32

// Health is how fit a node is to be a witness.
type Health int

// The degrees of health.
const (
	Gone Health = iota // given up, long silent, asleep or unknown: it is dropped from every set
	Away               // not heard from just now, as during a restart: it is kept, but not chosen
	Live
)

// Candidate is a node that could be a witness.
type Candidate struct {
	peer.Witness
	Rack     string // its leaf switch, if it has one
	JoinTime int64
	Health   Health
}

// Chooser chooses witnesses from the nodes as they stand at one moment.
//
// A node that is lost with most of its witnesses cannot be given up, so its jobs are stranded. Nodes tend to
// be lost together if they share a rack or joined together. No such group of up to half the nodes may hold
// a node and most of its witnesses. Where racks are not known, neighbours by name are the best guess at them,
// and are kept apart as far as that leaves room for.
type Chooser struct {
	members  map[string]*member // the nodes that are not gone
	live     []*member          // in the order in which they joined
	rackSize map[string]int
}

// member is a node, and its place among the members when they are sorted by time of joining, and by name.
type member struct {
	Candidate
	byJoining, byName int
}

// NewChooser returns a chooser among the cluster's nodes.
func NewChooser(nodes []Candidate) *Chooser {
	c := &Chooser{members: make(map[string]*member, len(nodes)), rackSize: map[string]int{}}
	var ordered []*member
	for _, node := range nodes {
		if node.Health != Gone {
			m := &member{Candidate: node}
			c.members[node.Name], ordered = m, append(ordered, m)
			c.rackSize[node.Rack]++
		}
	}
	slices.SortFunc(ordered, func(a, b *member) int { return hostlist.Compare(a.Name, b.Name) })
	for i, m := range ordered {
		m.byName = i
	}
	slices.SortStableFunc(ordered, func(a, b *member) int { return cmp.Compare(a.JoinTime, b.JoinTime) })
	for i, m := range ordered {
		m.byJoining = i
		if m.Health == Live {
			c.live = append(c.live, m)
		}
	}
	return c
}

// Keep returns the witnesses that a node should have, if that takes no search: its current ones are good, or
// there is no choice. Otherwise it returns nil.
func (c *Chooser) Keep(name string, current []string) *peer.WitnessSet {
	node, kept := c.members[name], c.find(current)
	if node == nil {
		return setOf(kept)
	}
	if len(c.live) <= MaxWitnesses {
		for _, other := range c.live {
			if len(kept) < MaxWitnesses && other != node && !slices.Contains(kept, other) {
				kept = append(kept, other)
			}
		}
		return setOf(kept)
	}
	// Each node that comes or goes shifts the others' places by name a little. Names are only a guess at racks, so a
	// small shortfall there is not worth a change of witnesses.
	tolerated := flaws{namesShortBy: len(c.members) / 16}
	if len(kept) == MaxWitnesses && c.flawsOf(node, [MaxWitnesses]*member(kept)).compare(tolerated) <= 0 {
		return setOf(kept)
	}
	return nil
}

// Choose returns the witnesses that a node should have in place of its current ones.
func (c *Chooser) Choose(name string, current []string) *peer.WitnessSet {
	if set := c.Keep(name, current); set != nil {
		return set
	}
	node, kept := c.members[name], c.find(current)
	best := c.improve(node, c.opposites(node))
	if len(kept) == MaxWitnesses && c.flawsOf(node, [MaxWitnesses]*member(kept)).compare(c.flawsOf(node, best)) <= 0 {
		return setOf(kept)
	}
	return setOf(best[:])
}

func (c *Chooser) find(names []string) (found []*member) {
	for _, name := range names {
		if m := c.members[name]; m != nil {
			found = append(found, m)
		}
	}
	return found
}

func setOf(members []*member) *peer.WitnessSet {
	witnesses := make([]peer.Witness, len(members))
	for i, m := range members {
		witnesses[i] = m.Witness
	}
	slices.SortFunc(witnesses, func(a, b peer.Witness) int { return cmp.Compare(a.Name, b.Name) })
	return peer.NewWitnessSet(witnesses)
}

// opposites returns witnesses that strand no job. Picture the live nodes on a circle, in the order in which
// they joined. An arc of up to half the circle never holds two nodes that stand opposite each other. So it takes
// the node opposite this one, and two other such pairs, passing over pairs that have too many in its rack.
func (c *Chooser) opposites(node *member) [MaxWitnesses]*member {
	circle := c.live
	at, isLive := slices.BinarySearchFunc(circle, node, func(a, b *member) int { return a.byJoining - b.byJoining })
	if !isLive {
		circle = slices.Insert(slices.Clone(circle), at, node)
	}
	size, half := len(circle), len(circle)/2
	chosen := []*member{circle[(at+half)%size]}
	for pair := 1; pair <= 2; pair++ {
		var best []*member
		for step := range size {
			one := at + pair*size/6 + step
			a, b := circle[one%size], circle[(one+half)%size]
			if a == node || b == node || slices.Contains(chosen, a) || slices.Contains(chosen, b) {
				continue
			}
			next := append(slices.Clone(chosen), a, b)
			if best == nil || inRack(next, node.Rack) < inRack(best, node.Rack) {
				best = next
			}
			if !c.isSmallRack(node.Rack) || inRack(best, node.Rack) <= pair {
				break
			}
		}
		chosen = best
	}
	return [MaxWitnesses]*member(chosen)
}

// improve puts other nodes in the place of one witness at a time, for as long as that lessens the flaws.
func (c *Chooser) improve(node *member, set [MaxWitnesses]*member) [MaxWitnesses]*member {
	least, tries := c.flawsOf(node, set), min(len(c.live), substitutes)
	for improved := true; improved; {
		improved = false
		for i := 0; i < tries && least != (flaws{}); i++ {
			other := c.live[(node.byJoining+i*len(c.live)/tries)%len(c.live)]
			for place := 0; place < MaxWitnesses && other != node && !slices.Contains(set[:], other); place++ {
				trial := set
				trial[place] = other
				if found := c.flawsOf(node, trial); found.compare(least) < 0 {
					set, least, improved = trial, found, true
				}
			}
		}
	}
	return set
}

// flaws is what is wrong with a full set of witnesses, the worst first.
type flaws struct {
	strands      int // for the node's rack, and for the nodes that joined with it: 1 if losing them strands its jobs
	leansOnRack  int // 1 if most are in another rack that is a minority, whose loss would leave the node at risk
	namesShortBy int // by how much the fewest neighbours by name that strand its jobs fall short of a majority
}

func (f flaws) compare(other flaws) int {
	return cmp.Or(f.strands-other.strands, f.leansOnRack-other.leansOnRack, f.namesShortBy-other.namesShortBy)
}

// most is the least number of a full set that is a majority.
const most = MaxWitnesses/2 + 1

func (c *Chooser) flawsOf(node *member, set [MaxWitnesses]*member) (f flaws) {
	majority := len(c.members)/2 + 1
	var byJoining, byName [MaxWitnesses]int
	for i, m := range set {
		byJoining[i], byName[i] = m.byJoining, m.byName
		if m.Rack != node.Rack && m.Rack != "" && inRack(set[:], m.Rack) >= most && 2*c.rackSize[m.Rack] < len(c.members) {
			f.leansOnRack = 1
		}
	}
	if c.isSmallRack(node.Rack) && inRack(set[:], node.Rack) >= most {
		f.strands++
	}
	if shortestRun(node.byJoining, byJoining) < majority {
		f.strands++
	}
	f.namesShortBy = max(0, majority-shortestRun(node.byName, byName))
	return f
}

// isSmallRack reports whether this is a rack of up to half the nodes.
func (c *Chooser) isSmallRack(rack string) bool {
	return rack != "" && 2*c.rackSize[rack] <= len(c.members)
}

func inRack(members []*member, rack string) (count int) {
	for _, m := range members {
		if m.Rack == rack {
			count++
		}
	}
	return count
}

// shortestRun returns the length of the shortest run of places that holds a node and most of its witnesses.
func shortestRun(node int, witnesses [MaxWitnesses]int) int {
	slices.Sort(witnesses[:])
	var lengths [MaxWitnesses - most + 1]int
	for first := range lengths {
		lengths[first] = max(node, witnesses[first+most-1]) - min(node, witnesses[first]) + 1
	}
	return slices.Min(lengths[:])
}
