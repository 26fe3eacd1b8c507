package placement

import (
	"slices"

	"github.com/quorate/quorate/rpc/peer"
)

// terms say how tasks are dealt to CPUs.
type terms struct {
	tasks, cpusPerTask int
	// Zero means no limit. Under a limit on a core's tasks, a task shares a core only if it lies wholly within it.
	tasksPerCore, tasksPerSocket int
	sockets, cores               peer.CpuDistribution
	// compact keeps the next task on the same socket while the last has left part of a core.
	compact bool
	// amongSteps says that a core which lacks some CPUs has another step on it.
	amongSteps bool
	// near, unless it is nil, says where a task would best be.
	near func(task int, cpu CPU) bool
}

// slot is one core, as it is being dealt out.
type slot struct {
	free       CPUs
	size       int // its CPUs that were free at first
	tasks      int
	lastTask   int
	socket     int // among the dealer's
	numaNode   uint32
	firstOfAll CPU
}

// dealer deals tasks to CPUs, one after another.
type dealer struct {
	terms
	slots    []*slot
	onSocket []int // tasks
	width    int   // the CPUs of a whole core
	next     int   // the socket whose turn it is
}

// deal returns the CPUs of each task. If not all fit, it returns those of the tasks that do.
func deal(cpus CPUs, t terms) (dealt []CPUs) {
	d := newDealer(cpus, t)
	for task := range t.tasks {
		own := d.dealTask(task)
		if len(own) < t.cpusPerTask {
			break
		}
		dealt = append(dealt, own)
	}
	return dealt
}

func newDealer(cpus CPUs, t terms) *dealer {
	sockets := cpus.distinct(socketOf)
	d := &dealer{terms: t, onSocket: make([]int, len(sockets))}
	for _, core := range cpus.byCore() {
		d.slots = append(d.slots, &slot{
			free: core, size: len(core), lastTask: -1, socket: slices.Index(sockets, core[0].Socket), numaNode: core[0].NUMANode, firstOfAll: core[0],
		})
		d.width = max(d.width, len(core))
	}
	return d
}

// room returns how many of a core's CPUs the next task could have.
func (d *dealer) room(s *slot) int {
	if d.tasksPerCore > 0 && s.tasks > 0 && (s.tasks >= d.tasksPerCore || len(s.free) < d.cpusPerTask) {
		return 0
	}
	return len(s.free)
}

func (d *dealer) roomIn(slots []*slot) (cpus int) {
	for _, s := range slots {
		cpus += d.room(s)
	}
	return cpus
}

func (d *dealer) slotsWhere(keep func(*slot) bool) (some []*slot) {
	for _, s := range d.slots {
		if d.room(s) > 0 && keep(s) {
			some = append(some, s)
		}
	}
	return some
}

func (d *dealer) slotsOn(socket int) []*slot {
	return d.slotsWhere(func(s *slot) bool { return s.socket == socket })
}

// socketsInTurn returns the sockets that may take another task, beginning with the one whose turn it is.
func (d *dealer) socketsInTurn() (sockets []int) {
	for i := range d.onSocket {
		if socket := (d.next + i) % len(d.onSocket); d.tasksPerSocket == 0 || d.onSocket[socket] < d.tasksPerSocket {
			sockets = append(sockets, socket)
		}
	}
	return sockets
}

func (d *dealer) dealTask(task int) (own CPUs) {
	sockets := d.socketsInTurn()
	if len(sockets) == 0 {
		return nil
	}
	if d.sockets == peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC && d.tasksPerSocket == 0 {
		return d.dealAcrossSockets(task)
	}
	home := d.home(task, sockets)
	if home != nil {
		sockets = []int{home[0].socket}
		own = d.takeFrom(home, task, d.cpusPerTask)
	} else if d.tasksPerSocket == 0 || d.largerThanSockets() {
		// The task must span sockets. It begins on the roomiest.
		slices.SortStableFunc(sockets, func(a, b int) int { return d.roomIn(d.slotsOn(b)) - d.roomIn(d.slotsOn(a)) })
		for _, socket := range sockets {
			own = append(own, d.takeFrom(d.slotsOn(socket), task, d.cpusPerTask-len(own))...)
		}
		own = append(own, d.takeFrom(d.slotsWhere(func(*slot) bool { return true }), task, d.cpusPerTask-len(own))...)
	}
	d.onSocket[sockets[0]]++
	if d.sockets != peer.CpuDistribution_CPU_DISTRIBUTION_BLOCK {
		d.next = sockets[0] + 1
		if d.compact && len(d.slotsWhere(func(s *slot) bool { return s.lastTask == task })) > 0 {
			d.next--
		}
	}
	return own
}

// largerThanSockets reports whether no socket ever had room for a task.
func (d *dealer) largerThanSockets() bool {
	sizes := make([]int, len(d.onSocket))
	for _, s := range d.slots {
		sizes[s.socket] += s.size
	}
	return slices.Max(sizes) < d.cpusPerTask
}

// dealAcrossSockets gives a task a core's worth of CPUs from each socket in turn.
func (d *dealer) dealAcrossSockets(task int) (own CPUs) {
	for empty := 0; len(own) < d.cpusPerTask && empty < len(d.onSocket); d.next++ {
		more := d.takeFrom(d.slotsOn(d.next%len(d.onSocket)), task, min(d.width, d.cpusPerTask-len(own)))
		own, empty = append(own, more...), empty+1
		if len(more) > 0 {
			empty = 0
		}
	}
	return own
}

// home returns cores on one socket that have room for a task, or nil. It prefers those where the task would best be, and
// those of one NUMA node.
func (d *dealer) home(task int, sockets []int) []*slot {
	for _, picky := range []bool{true, false} {
		if picky && d.near == nil {
			continue
		}
		for _, socket := range sockets {
			slots := d.slotsWhere(func(s *slot) bool { return s.socket == socket && (!picky || d.near(task, s.firstOfAll)) })
			if d.roomIn(slots) >= d.cpusPerTask {
				return d.withinNUMANode(slots)
			}
		}
	}
	return nil
}

// withinNUMANode narrows cores to those of the first NUMA node that has room for a task, if there is one. Tasks that go to
// cores in turn use every idle core before any is shared.
func (d *dealer) withinNUMANode(slots []*slot) []*slot {
	if idle := slices.DeleteFunc(slices.Clone(slots), func(s *slot) bool { return s.tasks > 0 }); d.spreads() && d.roomIn(idle) >= d.cpusPerTask {
		slots = idle
	}
	for start, end := 0, 0; start < len(slots); start = end {
		for end < len(slots) && slots[end].numaNode == slots[start].numaNode {
			end++
		}
		if d.roomIn(slots[start:end]) >= d.cpusPerTask {
			return slots[start:end]
		}
	}
	return slots
}

// spreads reports whether part of a task goes to the emptiest core rather than the fullest.
func (d *dealer) spreads() bool {
	return d.cores == peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC ||
		d.cores == peer.CpuDistribution_CPU_DISTRIBUTION_CYCLIC && d.cpusPerTask < d.width
}

// takeFrom gives a task up to so many CPUs of some cores.
func (d *dealer) takeFrom(slots []*slot, task, count int) (own CPUs) {
	oneByOne := d.cores == peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC && d.tasksPerCore == 0
	for len(own) < count {
		wanted := count - len(own)
		var best *slot
		for _, s := range slots {
			if d.room(s) > 0 && (best == nil || d.suitsBetter(s, best, wanted)) {
				best = s
			}
		}
		if best == nil {
			break
		}
		wanted = min(wanted, len(best.free))
		if oneByOne {
			wanted = 1
		}
		own, best.free = append(own, best.free[:wanted]...), best.free[wanted:]
		if best.lastTask != task {
			best.tasks, best.lastTask = best.tasks+1, task
		}
	}
	return own
}

// suitsBetter compares two cores for the next CPUs of a task.
func (d *dealer) suitsBetter(s, other *slot, wanted int) bool {
	room, otherRoom := d.room(s), d.room(other)
	switch {
	case d.spreads() && (s.tasks > 0) != (other.tasks > 0):
		return s.tasks == 0
	case d.spreads() || room < wanted || otherRoom < wanted:
		return room > otherRoom
	case (s.tasks > 0) != (other.tasks > 0):
		return s.tasks > 0 // A core that the step has begun is filled.
	}
	if d.amongSteps {
		return room > otherRoom
	}
	return room < otherRoom
}
