// Package simulation runs a whole cluster on one thread and on virtual time, through faults that a seed
// picks, and checks the promises at every step. It is not for outside programs.
//
// The product's own code makes the decisions: fsm, server/sched, server/lease, server/fleet/tracker,
// agent/reconcile and agent/lease. Models stand in for Raft, the network, gossip, disks, the fence program, the loops that
// drive that code, and the keeper with its processes.
//
// A run depends on nothing but its seed. So nothing here may read a clock, start a goroutine, or act in
// the order of a map.
package simulation
