// Package fleet is the leader's side of the compute nodes: their sessions, whether they respond, and their leases. It
// is not for outside programs.
//
// Each node's agent holds one gRPC stream to the leader, which is called its session. [Service] accepts those streams for
// the life of the controller, and hands each to the [Fleet] of the current term. A Fleet remembers nothing that matters
// beyond its term: what a node is told is a function of the committed state, and what a node says is committed before it
// has any effect.
//
// Package tracker makes the decisions, and has no goroutines or clock, so that the simulation can run it. This package
// supplies them. Each session has three goroutines (session.go):
//
//	receive  reads the stream, and passes a witness's answer on at once, since such answers are timed
//	handle   commits what the node has said, in batches
//	send     writes what has changed for the node whenever it is woken, and before that any lease or query that is queued
//
// A renewal of the lease has a goroutine of its own while it lasts, so that it never waits for the node's reports. A job may
// have tens of megabytes of step records for a new leader. The inbox (inbox.go) takes them in, so that receive can read on, and
// gives handle a piece at a time, so that other jobs' reports pass them.
//
// [Fleet.Run] is one more goroutine, which has the tracker review all nodes at least once a second. Each run of the
// site's programs, for fencing and for power saving, has another (package program).
//
// The package makes one decision itself. When a job's path fails on a node, it asks other nodes about that path before it
// lets the report through, to learn whether the job or the node is at fault (paths.go and path_checks.go).
package fleet
