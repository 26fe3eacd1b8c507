package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// PickNodes returns a host list of so many of a partition's nodes for an advance reservation, or of
// all for zero. They are in service, free for its time, and as close together as a job's would be.
func PickNodes(view *fsm.State, r *rpc.Reservation, partition *layout.Partition, nodes uint32, ignoreJobs bool) (string, *rpc.Failure) {
	s := siteOf(view.Layout())
	members := make([]int32, len(partition.Machines))
	for i, machine := range partition.Machines {
		members[i] = int32(machine.Index)
	}
	if len(members) == 0 || int(nodes) > len(members) {
		return "", rpc.Problem_PROBLEM_TOO_MANY_NODES.Refuse("node_count", "partition %s has %s", partition.Name, count(len(members), "node"))
	}
	if nodes == 0 {
		return s.hostList(members), nil
	}

	free := s.freeFor(view, r, ignoreJobs)
	var offers []offer
	for _, node := range members {
		if free.has(node) {
			busy := int64(len(view.Assignments(s.Machines[node].Name)))
			offers = append(offers, offer{key: keyOptional | field(busy, 1, keyClassShift) | s.nodes[node].weight, node: node})
		}
	}
	sortOffers(offers)
	how := search{need: need{minNodes: int64(nodes), maxNodes: int64(nodes)}, choose: need.choose, compact: true}
	chosen := how.need.choose(offers)
	if chosen == nil {
		return "", rpc.Problem_PROBLEM_NODES_BUSY.Refuse("node_count", "the reservation needs %s, and partition %s has %d in service and free for that time",
			count(nodes, "node"), partition.Name, len(offers))
	}
	if together := s.inFewestBlocks(offers, how); together != nil {
		chosen = together
	} else if s.network.hasSwitches() {
		if connected := s.network.pick(offers, how); connected != nil {
			chosen = connected
		}
	}
	picked := make([]int32, len(chosen))
	for i, o := range chosen {
		picked[i] = o.node
	}
	slices.Sort(picked)
	return s.hostList(picked), nil
}

// inFewestBlocks chooses offers as for a job, were they all the cluster's. Without blocks it returns nil.
func (s *site) inFewestBlocks(offers []offer, how search) []offer {
	like := &shape{request: request{need: how.need}, site: s, resources: new(rpc.Resources), totals: &rpc.Totals{Nodes: uint32(how.minNodes)}}
	like.settleBlockLimit(slices.Clone(offers))
	if !like.boundToBlocks() {
		return nil
	}
	return like.pickInBlocks(offers, how)
}

// freeFor returns the nodes in service that nothing else has for any of a reservation's time.
func (s *site) freeFor(view *fsm.State, r *rpc.Reservation, ignoreJobs bool) nodeSet {
	free := s.inService(view)
	start := fsm.Nanos(r.StartTime)
	for other := range view.Reservations() {
		if other.Name != r.Name && !r.Maintenance && recurrence.Overlap(r, other) {
			taken, _ := s.findList(other.Nodes)
			for _, node := range taken {
				free.remove(node)
			}
		}
	}
	take := func(job *fsm.Job, holdings []holding) {
		for _, h := range holdings {
			free.remove(h.node)
			if s.takesBlocks(job) && s.blocks.has(h.node) {
				for _, other := range s.blocks.members[s.blocks.blockOf[h.node]] {
					free.remove(other)
				}
			}
		}
	}
	s.eachRunning(view, func(running fsm.Running, holdings []holding) {
		own := r.Name != "" && running.Job.Shape.Resources.GetReservation() == r.Name
		if running.End > start && !ignoreJobs && !own && !fsm.Lends(r, fsm.BorrowsWith(running.Job.Shape.Resources)) {
			take(running.Job, holdings)
		}
	})
	for job := range view.Keeping() {
		if !ignoreJobs && after(job.KeepsUntil(), fsm.Span(job.LastAttempt().TimeLimit)) > start {
			take(job, s.holdings(job.Kept()))
		}
	}
	return free
}
