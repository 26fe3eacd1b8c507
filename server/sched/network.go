package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

const noSwitch = -1

// network is the forest of switches. A node under none gets a nameless leaf, which it shares only with the like nodes of
// its block, so they are a fabric by themselves. Without a topology there are no switches, and all nodes are connected.
type network struct {
	switches []networkSwitch
	leafOf   []int32 // by node
}

type networkSwitch struct {
	name         string
	parent, root int32
	level        int // zero for a leaf
}

func newNetwork(l *layout.Layout, b *blocks) network {
	configs := l.Config.GetTopology().GetSwitches()
	if len(configs) == 0 {
		return network{}
	}
	w := network{leafOf: slices.Repeat([]int32{noSwitch}, len(l.Machines))}
	byName := map[string]int32{}
	for i, config := range configs {
		byName[config.Name] = int32(i)
		w.switches = append(w.switches, networkSwitch{name: config.Name, parent: noSwitch})
	}
	for i, config := range configs {
		children, _ := hostlist.Expand(config.Switches) // both lists were checked with the document
		for _, child := range children {
			w.switches[byName[child]].parent = int32(i)
		}
		nodes, _ := hostlist.Expand(config.Nodes)
		for _, name := range nodes {
			if machine := l.Machine(name); machine != nil {
				w.leafOf[machine.Index] = int32(i)
			}
		}
	}
	for node := range int32(len(w.leafOf)) {
		if w.leafOf[node] != noSwitch {
			continue
		}
		linked := []int32{node}
		if b.has(node) {
			linked = b.members[b.blockOf[node]]
		}
		for _, other := range linked {
			if w.leafOf[other] == noSwitch {
				w.leafOf[other] = int32(len(w.switches))
			}
		}
		w.switches = append(w.switches, networkSwitch{parent: noSwitch})
	}
	for i := range w.switches {
		for at, level := int32(i), 0; at != noSwitch; at, level = w.switches[at].parent, level+1 {
			w.switches[at].level, w.switches[i].root = max(w.switches[at].level, level), at
		}
	}
	return w
}

func (w *network) hasSwitches() bool { return w.leafOf != nil }

// fabricOf returns the top switch above a node, or zero without a topology.
func (w *network) fabricOf(node int32) int32 {
	if !w.hasSwitches() {
		return 0
	}
	return w.switches[w.leafOf[node]].root
}

// branch is the offers below one switch.
type branch struct {
	networkSwitch
	tally
	offers []offer   // of a leaf
	leaves []*branch // of any switch
	class  uint64    // of its best offer
}

// branches sorts offers under their switches, and returns the switches whose offers add up to enough.
func (w *network) branches(offers []offer, n need) []*branch {
	all := make([]branch, len(w.switches))
	var leaves []int32
	for _, o := range offers {
		leaf := w.leafOf[o.node]
		if all[leaf].offers == nil {
			leaves = append(leaves, leaf)
		}
		all[leaf].offers = append(all[leaf].offers, o)
	}
	for _, leaf := range leaves {
		sum := sumOffers(all[leaf].offers)
		for at := leaf; at != noSwitch; at = w.switches[at].parent {
			b := &all[at]
			if b.leaves == nil {
				b.networkSwitch, b.class = w.switches[at], all[leaf].offers[0].key>>keyClassShift
			}
			b.tally, b.leaves = b.plus(sum), append(b.leaves, &all[leaf])
		}
	}
	var enough []*branch
	for i := range all {
		if n.metBy(all[i].tally) {
			enough = append(enough, &all[i])
		}
	}
	return enough
}

// pick chooses offers within one fabric.
func (w *network) pick(offers []offer, how search) []offer {
	if !how.wide && how.minNodes == 1 && how.compact && len(offers) > 0 && how.metBy(offers[0].tally()) {
		return offers[:1]
	}
	branches := w.branches(offers, how.need)
	if !how.compact {
		return pickCheapest(branches, how)
	}
	if how.wide {
		wider := how
		for _, b := range branches {
			wider.minNodes = max(wider.minNodes, min(how.maxNodes, b.mostNodes(how.switches)))
		}
		if chosen := pickLowest(branches, wider); chosen != nil {
			return chosen
		}
	}
	return pickLowest(branches, how)
}

// pickLowest takes the lowest switch that holds the job, then the fewest leaves, then the best fit.
func pickLowest(branches []*branch, how search) (best []offer) {
	slices.SortStableFunc(branches, func(a, b *branch) int {
		return cmp.Or(cmp.Compare(a.level, b.level), cmp.Compare(a.class, b.class), cmp.Compare(a.nodes, b.nodes), cmp.Compare(a.tasks, b.tasks))
	})
	var level, fewest int
	for _, b := range branches {
		if best != nil && (b.level > level || fewest == 1) {
			break
		}
		if chosen, leaves := b.onFewestLeaves(how); chosen != nil && (best == nil || leaves < fewest) {
			best, level, fewest = chosen, b.level, leaves
		}
	}
	return best
}

// pickCheapest takes the fabric in which the job's offers have the lowest keys.
func pickCheapest(branches []*branch, how search) (best []offer) {
	var lowest float64
	for _, b := range branches {
		if b.parent != noSwitch {
			continue
		}
		var chosen []offer
		if how.switches > 0 {
			chosen, _ = b.onFewestLeaves(how)
		} else {
			chosen = how.choose(how.need, offersOf(b.leaves))
		}
		cost := sumOfKeys(chosen)
		if chosen != nil && (best == nil || cost < lowest) {
			best, lowest = chosen, cost
		}
	}
	return best
}

func offersOf(leaves []*branch) (offers []offer) {
	for _, leaf := range leaves {
		offers = append(offers, leaf.offers...)
	}
	sortOffers(offers)
	return offers
}

// mostNodes returns how many offers lie under the largest leaves of a branch. Zero leaves means all.
func (b *branch) mostNodes(leaves int) (nodes int64) {
	sorted := slices.SortedFunc(slices.Values(b.leaves), func(a, b *branch) int { return cmp.Compare(b.nodes, a.nodes) })
	for _, leaf := range sorted[:min(len(sorted), cmp.Or(leaves, unbounded))] {
		nodes += leaf.nodes
	}
	return nodes
}

// partUnder returns how much of the job a leaf could hold, which may be more than all of it.
func (n need) partUnder(leaf *branch) float64 {
	part := float64(leaf.nodes) / float64(n.minNodes)
	if n.tasks > 0 {
		part = min(part, float64(leaf.tasks)/float64(n.tasks))
	}
	if n.gpus > 0 {
		part = min(part, float64(leaf.gpus)/float64(n.gpus))
	}
	return part
}

// mostLeavesSkipped bounds the search for a job with a limit on its leaves.
const mostLeavesSkipped = 4

// onFewestLeaves takes the leaves of required nodes, then the largest, and last the smallest that completes the job.
// A large leaf may have its room in too many small parts, so if that fails it tries again without the largest.
func (b *branch) onFewestLeaves(how search) (chosen []offer, used int) {
	leaves := slices.Clone(b.leaves)
	slices.SortStableFunc(leaves, func(x, y *branch) int {
		return cmp.Or(cmp.Compare(y.required, x.required), cmp.Compare(how.partUnder(y), how.partUnder(x)), cmp.Compare(y.tasks, x.tasks))
	})
	for range 1 + mostLeavesSkipped {
		chosen, used, othersMayDo := onFirstLeaves(leaves, how)
		largest := slices.IndexFunc(leaves, func(leaf *branch) bool { return leaf.required == 0 })
		if !othersMayDo || largest < 0 || largest+1 >= how.switches {
			return chosen, used
		}
		leaves = slices.Delete(leaves, largest, largest+1)
	}
	return nil, 0
}

// onFirstLeaves takes leaves in order until some other completes the job. If it fails only because the job would need
// too many of their nodes, it reports whether other leaves have larger nodes.
func onFirstLeaves(leaves []*branch, how search) (chosen []offer, used int, othersMayDo bool) {
	var sum tally
	allowed := leaves[:min(len(leaves), cmp.Or(how.switches, unbounded))]
	for i, next := range allowed {
		completing := slices.DeleteFunc(slices.Clone(leaves[i:]), func(last *branch) bool { return !how.metBy(sum.plus(last.tally)) })
		slices.SortStableFunc(completing, func(x, y *branch) int { return cmp.Compare(how.partUnder(x), how.partUnder(y)) })
		for _, last := range completing {
			if chosen := how.choose(how.need, offersOf(append(leaves[:i:i], last))); chosen != nil {
				return chosen, i + 1, false
			}
			if !othersMayDo && how.choose(how.need, offersOf(leaves)) == nil {
				return nil, 0, false // it takes too many nodes, whichever leaves they are under
			}
			othersMayDo = true
			if how.leafBudget != nil {
				*how.leafBudget -= int(sum.nodes + last.nodes)
				if *how.leafBudget < 0 {
					return how.choose(how.need, offersOf(allowed)), len(allowed), false
				}
			}
		}
		sum = sum.plus(next.tally)
	}
	return nil, 0, othersMayDo
}

// Switches returns the names of the switches above a node, from the top of its fabric down to its leaf.
func Switches(l *layout.Layout, node string) []string {
	w, machine := &siteOf(l).network, l.Machine(node)
	if machine == nil || !w.hasSwitches() {
		return nil
	}
	var names []string
	for at := w.leafOf[machine.Index]; at != noSwitch && w.switches[at].name != ""; at = w.switches[at].parent {
		names = append(names, w.switches[at].name)
	}
	slices.Reverse(names)
	return names
}

// Spread returns a sentence for a job whose attempt spans fabrics, or lies under more leaf switches
// than it asked for. For any other job it returns "".
func Spread(l *layout.Layout, resources *rpc.Resources, allocations []*rpc.Allocation) string {
	s := siteOf(l)
	isGone := func(allocation *rpc.Allocation) bool { return l.Machine(allocation.Node) == nil } // from under a job of the history
	if !s.network.hasSwitches() || len(allocations) < 2 || slices.ContainsFunc(allocations, isGone) {
		return ""
	}
	var fabrics []string
	leaves, roots := map[int32]bool{}, map[int32]bool{}
	for _, h := range s.holdings(allocations) {
		leaves[s.network.leafOf[h.node]] = true
		if root := s.network.fabricOf(h.node); !roots[root] {
			roots[root], fabrics = true, append(fabrics, s.fabricName(h.node))
		}
	}
	if len(fabrics) > 1 {
		return sentence("It spans %d fabrics with no switch in common: %s", len(fabrics), listed(fabrics))
	}
	if asked := int(resources.GetMaxSwitches()); asked > 0 && len(leaves) > asked {
		return sentence("It is under %d leaf switches, after waiting %s for %d", len(leaves), duration(fsm.Span(resources.SwitchWait)), asked)
	}
	return ""
}

// fabricName names a node's fabric by its top switch, or by the node if it is under none.
func (s *site) fabricName(node int32) string {
	return cmp.Or(s.network.switches[s.network.fabricOf(node)].name, s.Machines[node].Name)
}
