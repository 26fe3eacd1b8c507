// Package peer is how daemons talk to each other: the generated quorate.peer.v1 services, the [Link] that finds the leader,
// and the local socket through which commands reach the cluster. It is not for outside programs.
//
// # Services
//
//	ControllerService  any daemon to one controller: whether it leads, its status and its history
//	NodeService        a compute node to the leader: assignments, reports and leases
//	DaemonService      any daemon to the leader: certificates, the trust bundle and upgrades
//	JoinService        a new host to a controller: a join token for a certificate
//	StepService        srun to the keeper of a job's node, by way of the local daemon and that node's agent
//
// # Finding the leader
//
// A Link keeps a connection to every controller, on which that controller says whether it leads, and in which term. The Link
// believes only what a controller says of itself, and follows the claim with the highest term. So it leaves a leader that
// hangs as soon as the successor speaks, with no timeout to wait for. The Link is only a hint. Safety rests on the leader,
// which checks that it still leads.
//
// # The local socket
//
// [ServeSocket] takes a caller's identity from the kernel alone. It passes calls of the public API, quorate.v1, on to the
// leader (proxy.go), and calls of StepService on to the node that the caller names (relay.go). It passes on no other call
// between daemons. It does not decode messages, so an old agent serves new calls. [ServeSteps] is the node's end of the relay.
//
// Both hold each user to the quotas of package quota (counted.go). All of a host's users share its connection to a controller or
// a node. That has no limit on its streams, and gRPC reopens its window as data arrives, so a stream that is not read holds up no other.
package peer
