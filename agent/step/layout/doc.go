// Package layout decides where a step's tasks run within their job. It does no I/O, and is not for outside programs.
//
// The job's first node keeps a [Pool] of what the job holds on each of its nodes. [Pool.Take] turns a step's request,
// a peer.StepShape, into a peer.Layout in four stages:
//
//  1. candidatesFor works out how many of the step's tasks each node could take (place.go).
//  2. choose picks the nodes, and prefers those that other steps use least.
//  3. The ranks are dealt to those nodes (ranks.go), and the step gets so many CPUs, so much memory and its GPUs on each.
//  4. If the step takes only a part of a node's CPUs, package placement says which (cpus.go).
//
// A step is first laid out on the whole job. If that fails, the step could never run, and the error says what the job
// lacks. It is then laid out on what other steps have left. If only that fails, the error is [ErrBusy], and the step
// may wait until [Pool.Return] frees more. Steps never hold more than their job, except those that ask to overlap,
// which take nothing from the pool.
//
// The step's client carries the layout to each of its nodes. A node does not trust it, and checks it with [Locate].
// A [Task] is one task's position in a layout.
package layout
