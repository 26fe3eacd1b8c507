package fsm

import (
	"slices"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

const nodesBusy = rpc.Problem_PROBLEM_NODES_BUSY

// ReservedCPUs returns how many CPUs a reservation of cores has of each node, or nil for any other reservation.
func ReservedCPUs(reservation *rpc.Reservation) map[string]int64 {
	if len(reservation.GetCpus()) == 0 {
		return nil
	}
	cpus := map[string]int64{}
	for _, part := range reservation.Cpus {
		for _, node := range layout.Expand(part.Nodes) {
			cpus[node] = int64(part.Cpus)
		}
	}
	return cpus
}

// rivals returns the other reservations that hold for some of one's time. Maintenance may overlap any.
func (t *reservationTable) rivals(reservation *rpc.Reservation) (others []*rpc.Reservation) {
	for other := range t.Reservations() {
		if other.Name != reservation.Name && !other.Maintenance && !reservation.Maintenance && recurrence.Overlap(reservation, other) {
			others = append(others, other)
		}
	}
	return others
}

// checkOverlap refuses a reservation whose nodes, cores or seats are promised to others for any of its time.
func (s *State) checkOverlap(reservation *rpc.Reservation, ignoreJobs bool) *rpc.Failure {
	if failure := s.checkSeats(reservation, ignoreJobs); failure != nil || reservation.Nodes == "" {
		return failure
	}
	names := layout.Expand(reservation.Nodes)
	if wanted := ReservedCPUs(reservation); wanted != nil {
		free := s.ReservableCPUs(reservation, ignoreJobs)
		for _, name := range names {
			if free(name) < wanted[name] {
				return nodesBusy.Refuse("reservation.cpus", "the reservation needs %d CPUs of node %s, and other reservations and running jobs leave %d for that time",
					wanted[name], name, free(name))
			}
		}
		return nil
	}
	nodes := choose(names)
	for _, other := range s.rivals(reservation) {
		others := layout.Expand(other.Nodes)
		if i := slices.IndexFunc(others, nodes.allows); i >= 0 {
			return nodesBusy.Refuse("reservation.nodes", "node %s is in reservation %s for some of that time", others[i], other.Name)
		}
	}
	if ignoreJobs {
		return nil
	}
	for _, name := range names {
		for _, assignment := range s.Assignments(name) {
			if job := s.Job(assignment.JobId); job.runsInto(reservation) && !Lends(reservation, BorrowsWith(job.Shape.Resources)) {
				return nodesBusy.Refuse("reservation.nodes", "job %s may still run on node %s then", job.Label(), name)
			}
		}
	}
	return nil
}

// runsInto reports whether a job that holds resources may still do so when a reservation that is not its own begins.
func (j *Job) runsInto(reservation *rpc.Reservation) bool {
	own := j.Shape.Resources.GetReservation()
	return j.ExpectedEnd() > Nanos(reservation.StartTime) && (own == "" || own != reservation.Name)
}

// ReservableCPUs returns a function that says how many CPUs of a node a reservation of cores could have.
func (s *State) ReservableCPUs(reservation *rpc.Reservation, ignoreJobs bool) func(node string) int64 {
	reserved, counted := map[string]int64{}, map[string]bool{}
	whole := func(node string) int64 {
		if machine := s.Layout().Machine(node); machine != nil {
			return int64(machine.Hardware.Cpus)
		}
		return 0
	}
	for _, other := range s.rivals(reservation) {
		cpus := ReservedCPUs(other)
		counted[other.Name] = other.Nodes != "" && !other.Flex // Its jobs lie within what it has.
		for _, node := range layout.Expand(other.Nodes) {
			if cpus == nil {
				reserved[node] += whole(node)
			} else {
				reserved[node] += cpus[node]
			}
		}
	}
	return func(node string) int64 {
		free := whole(node) - reserved[node]
		for _, assignment := range s.Assignments(node) {
			if job := s.Job(assignment.JobId); !ignoreJobs && job.runsInto(reservation) && !counted[job.Shape.Resources.GetReservation()] {
				free -= int64(assignment.Allocation.Cpus)
			}
		}
		return max(0, free)
	}
}

// checkSeats refuses a reservation of more seats than others leave for its time.
func (s *State) checkSeats(reservation *rpc.Reservation, ignoreJobs bool) *rpc.Failure {
	if len(reservation.Licenses) == 0 {
		return nil
	}
	reserved, used := map[string]map[string]int64{}, map[string]int64{} // by licence and reservation, and by licence
	for _, wanted := range reservation.Licenses {
		reserved[wanted.Name] = map[string]int64{}
	}
	for _, other := range s.rivals(reservation) {
		for _, seats := range other.Licenses {
			if reserved[seats.Name] != nil {
				reserved[seats.Name][other.Name] = int64(seats.Count)
				used[seats.Name] += int64(seats.Count)
			}
		}
	}
	for running := range s.Running() {
		resources := running.Job.Shape.Resources
		for _, seats := range resources.GetLicenses() {
			if left := reserved[seats.Name]; left != nil && !ignoreJobs && running.Job.runsInto(reservation) {
				own := min(left[resources.Reservation], int64(seats.Count)) // Those are counted already.
				left[resources.Reservation] -= own
				used[seats.Name] += int64(seats.Count) - own
			}
		}
	}
	for _, wanted := range reservation.Licenses {
		if all := int64(s.Licenses(wanted.Name)); all-used[wanted.Name] < int64(wanted.Count) {
			return nodesBusy.Refuse("reservation.licenses", "the reservation needs %d of the %d seats of licence %s, and other reservations and running jobs leave %d for that time",
				wanted.Count, all, wanted.Name, max(0, all-used[wanted.Name]))
		}
	}
	return nil
}
