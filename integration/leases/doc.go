// Package leases tests the lease protocol with real daemons: jobs outlast an outage of every controller, and a job on a
// silent node is dead before it runs again. It also covers witnesses, and keepers that outlive their agent. It holds
// only tests.
//
// Package server/lease explains the protocol. A job here holds a lock on a file while it runs, so a second live copy
// of it is noticed at once.
package leases
