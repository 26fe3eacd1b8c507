package sched

import (
	"math/bits"
	"slices"

	"github.com/quorate/quorate/fsm"
)

// Each shape costs a look at every node, and a user may give each job its own. So a pass takes only as many of one user's
// classes as userBudget pays for, the oldest first, and turnBudget's worth of the newest, for which the user may be waiting
// at a terminal. The others take turns, turnBudget's worth in each pass. The unit is a look at one node.
const (
	userBudget, turnBudget = 4 << 20, userBudget / 8
	classCost              = 1024 // besides its nodes
)

// turn says which part of the queue a pass sees.
type turn struct {
	whole  bool // all of it, however long that takes
	number int
	absent map[uint32]bool // users none of whose jobs it sees
}

// queuedClass is a class as the budget sees it.
type queuedClass struct {
	*fsm.Class
	groups, cost int
	// When the first jobs of its oldest and its newest group became eligible. They are known only if some user is over the budget.
	oldest, newest int64
	leftOut        bool
}

// classesOfTurn returns the classes that the pass sees. It also notes in how many turns every class has had one.
func (p *pass) classesOfTurn() []queuedClass {
	classes := p.classes[:0]
	for class, groups := range p.view.Classes() {
		classes = append(classes, queuedClass{Class: class, groups: groups, oldest: fsm.Never})
	}
	p.classes = classes
	if p.turn.whole {
		return classes
	}
	for first, end := 0, 0; first < len(classes); first = end {
		uid, total := classes[first].Owner.Uid, 0
		for absent := p.turn.absent[uid]; end < len(classes) && classes[end].Owner.Uid == uid; end++ {
			if c := &classes[end]; absent {
				c.leftOut = true
			} else {
				c.cost = p.site.costOf(c)
				total += c.cost
			}
		}
		if total > userBudget {
			if classes[first].oldest == fsm.Never {
				p.findAges(classes)
			}
			p.turns = max(p.turns, takeTurns(classes[first:end], p.turn.number))
		}
	}
	return slices.DeleteFunc(classes, func(c queuedClass) bool { return c.leftOut })
}

func (p *pass) findAges(classes []queuedClass) {
	for group := range p.view.Groups() {
		if group.Class != classes[0].Class {
			classes = classes[1:]
		}
		classes[0].oldest = min(classes[0].oldest, group.FirstEligible)
		classes[0].newest = max(classes[0].newest, group.FirstEligible)
	}
}

// costOf estimates what a class costs to compile and to try.
func (s *site) costOf(c *queuedClass) int {
	r, partition := c.Resources, s.Partition(c.Partition)
	if partition == nil {
		return 0
	}
	nodes := len(partition.Machines)
	if c.ListedNodes == 1 && r.RequiredNodes != "" && max(r.MinNodes, r.MaxNodes, r.Tasks, r.Gpus) <= 1 {
		nodes = 1 // as in a check of each node by a job of its own
	}
	text := len(r.GetNodeCounts()) + len(r.GetRequiredNodes()) + len(r.GetExcludedNodes())
	features := featureText(r)
	return classCost + len(s.nodes)/128 + c.ListedNodes + text + 16*features + nodes*(bits.Len(uint(c.groups))+features/16)
}

// takeTurns marks those of one user's classes that sit out a turn, and returns the number of turns.
func takeTurns(classes []queuedClass, number int) int {
	indexes := make([]int, len(classes))
	for i := range classes {
		indexes[i], classes[i].leftOut = i, true
	}
	older := func(a, b int) bool {
		return classes[a].oldest < classes[b].oldest || classes[a].oldest == classes[b].oldest && a < b
	}
	newer := func(a, b int) bool {
		return classes[a].newest > classes[b].newest || classes[a].newest == classes[b].newest && a > b
	}
	take := func(budget int, before func(a, b int) bool) {
		queue := newHeap(slices.Clone(indexes), before)
		for spent := 0; spent < budget && !queue.empty(); queue.pop() {
			classes[queue.top()].leftOut = false
			spent += classes[queue.top()].cost
		}
	}
	take(userBudget, older)
	take(turnBudget, newer)

	starts, spent := []int{0}, 0
	for i := range classes {
		if !classes[i].leftOut {
			continue
		}
		if spent >= turnBudget {
			starts, spent = append(starts, i), 0
		}
		spent += classes[i].cost
	}
	turns := len(starts)
	starts = append(starts, len(classes))
	for i := starts[number%turns]; i < starts[number%turns+1]; i++ {
		classes[i].leftOut = false
	}
	return turns
}
