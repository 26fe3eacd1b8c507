// Package server is the controller: the daemon that quorate server runs. It is not for outside programs.
//
// [Run] opens the data directory, connects the parts below, and serves until it is told to stop.
//
// # Every controller
//
//	replica    keeps a copy of the replicated state, by Raft
//	api        takes every call, and forwards it to the leader if this controller does not lead
//	history    stores finished jobs in a database of its own
//	members    watches the other controllers
//	metrics    serves metrics and health checks
//
// # The leader
//
// The controller that leads also runs the loops that leader.lead starts. They all end with its term, and the next
// leader starts them afresh from the replicated state alone.
//
//	leader.schedule  calls sched.Plan whenever the state changes, and commits its decisions
//	passTime         commits a Tick when something comes due, since the state machine reads no clock
//	fleet            serves the compute nodes: assignments, reports and leases
//	hosts            keeps every daemon's certificate, trust bundle and program up to date
//	members          promotes new controllers, compares their states, and hands over if this one stalls
//	history          confirms that a majority has stored a finished job, so that it can leave the state
//	mail             sends mail about jobs
//	hooks            runs the site's programs before and after each attempt
//
// # Without a running controller
//
// [Bootstrap], [PrepareJoined], [Rebuild] and [Recover] write a data directory for quorate init, join, restore --keys
// and recover.
package server
