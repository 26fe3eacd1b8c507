package fsm

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// assignmentTable has each node's parts in the live attempts. It is what the leader tells the nodes to run.
type assignmentTable struct {
	assignments table.Map[string, nodeAssignments] // by node
}

// nodeAssignments is the assignments of one node, in order of job id. The slice is never changed in place.
type nodeAssignments []*Assignment

func (n nodeAssignments) find(job uint64) (int, bool) {
	return slices.BinarySearchFunc(n, job, func(a *Assignment, id uint64) int { return cmp.Compare(a.JobId, id) })
}

func (t *assignmentTable) len() (count int) {
	for assignments := range t.assignments.Values() {
		count += len(assignments)
	}
	return count
}

func (t *assignmentTable) save(w *snapshotWriter) {
	for assignments := range t.assignments.Values() {
		writeAll(w, slices.Values(assignments))
	}
}

func (t *assignmentTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, t.storeAssignment)
}

// Assignments returns the node's parts in live attempts, in order of job id.
func (t *assignmentTable) Assignments(node string) []*Assignment { return t.assignments.Get(node) }

// Assignment returns the node's part in the job's live attempt, or nil.
func (t *assignmentTable) Assignment(node string, job uint64) *Assignment {
	assignments := t.assignments.Get(node)
	if i, found := assignments.find(job); found {
		return assignments[i]
	}
	return nil
}

// Load returns what jobs hold on the node.
func (t *assignmentTable) Load(node string) (load resource.Vector) {
	for _, assignment := range t.Assignments(node) {
		load = load.Plus(resource.OfAllocation(assignment.Allocation))
	}
	return load
}

// hasRoom reports whether an allocation is free on its node, which has this hardware.
func (t *assignmentTable) hasRoom(allocation *rpc.Allocation, hardware *rpc.Hardware) bool {
	wanted := resource.OfAllocation(allocation)
	wellFormed := wanted.CPUs > 0 && wanted.MemoryMB >= 0 && wanted.GPUs.Len() == int64(len(allocation.GpuIndexes))
	return wellFormed && resource.OfHardware(hardware).Minus(t.Load(allocation.Node)).Holds(wanted)
}

func (t *assignmentTable) storeAssignment(assignment *Assignment) {
	node := assignment.Allocation.Node
	old := t.assignments.Get(node)
	i, found := old.find(assignment.JobId)
	rest := old[i:]
	if found {
		rest = rest[1:]
	}
	t.assignments.Set(node, slices.Concat(old[:i], nodeAssignments{assignment}, rest))
}

func (t *assignmentTable) dropAssignment(assignment *Assignment) {
	node := assignment.Allocation.Node
	old := t.assignments.Get(node)
	if len(old) == 1 {
		t.assignments.Delete(node)
		return
	}
	i, _ := old.find(assignment.JobId)
	t.assignments.Set(node, slices.Concat(old[:i], old[i+1:]))
}
