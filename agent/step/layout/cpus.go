package layout

import (
	"fmt"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/rpc/peer"
)

// cpuPicker works out one step's CPUs on each node. Most nodes of a large job are alike, so it keeps its answers.
type cpuPicker struct {
	shape *peer.StepShape
	rooms map[situation]room
	sets  map[situation][]byte
}

// situation is what an answer depends on.
type situation struct {
	outline *placement.CPUs
	rest    string
}

// room is how many of the step's tasks, and of CPUs that they can use, are free on a node.
type room struct{ tasks, cpus int }

func (c *cpuPicker) room(r nodeResources) room {
	p := r.packing(c.shape)
	if p.Dense() && c.shape.GetTasksPerSocket() == 0 {
		return room{int(r.cpus) / int(p.CPUsPerTask), int(r.cpus)}
	}
	key := situation{r.outline, string(r.held.Bytes())}
	found, known := c.rooms[key]
	if !known {
		found.tasks, found.cpus = placement.Capacity(*r.outline, r.isFree, c.shape, p)
		if c.rooms == nil {
			c.rooms = map[situation]room{}
		}
		c.rooms[key] = found
	}
	return found
}

// pick says which CPUs an exact step's share is. They are those that the fewest other steps run on.
func (c *cpuPicker) pick(r nodeResources, share *peer.Placement) {
	if !exact(c.shape) {
		return
	}
	gpus := share.GetGpus()
	if len(gpus) == 0 && !c.shape.GetNoGpus() {
		gpus = r.gpus
	}
	tasks, cpus, sockets := len(share.GetRanks()), int(share.GetCpus()), r.socketsOf(gpus)
	key := situation{r.outline, fmt.Sprint(r.held, r.overlaps, tasks, cpus, sockets)}
	if c.sets[key] == nil {
		if c.sets == nil {
			c.sets = map[situation][]byte{}
		}
		p, others := r.packing(c.shape), 0
		open := func(position int) bool {
			return r.users(position) <= others && (c.shape.GetOverlap() || r.isFree(position))
		}
		for ; others <= len(r.overlaps); others++ {
			if fitting, usable := placement.Capacity(*r.outline, open, c.shape, p); usable >= cpus && (fitting >= tasks || c.shape.GetOvercommit()) {
				break
			}
		}
		c.sets[key] = placement.Share(*r.outline, open, c.shape, p, tasks, cpus, sockets).Bytes()
	}
	share.CpuSet = c.sets[key]
}
