// Package placement decides which of a node's cores a job gets, and which CPUs, memory and GPUs each of its tasks. It
// does no I/O, and is not for outside programs. docs/placement.md describes the outcome as a user sees it.
//
// The controller only counts: an allocation says how many CPUs are on each socket. The rest is decided here.
//
//  1. [Choose] picks the job's CPUs from those that are free on the node, packed within NUMA nodes and near its GPUs.
//  2. The job's first node gives each step a share of every node's CPUs, with [Share]. It does not know which CPUs the
//     other nodes chose, so it works on an [Outline] of each, and a share is a set of positions in the job's list.
//  3. Each node of the step lays its tasks on its share, with [Place], and applies the step's bindings.
//
// Share and Place deal tasks to CPUs with the same code, in deal.go, so the tasks fit their share. How many tasks fit on
// some cores is the arithmetic of package cores, which the scheduler uses too.
package placement
