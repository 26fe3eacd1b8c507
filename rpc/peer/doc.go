// Package peer is how daemons talk to controllers: the generated quorate.peer.v1 services, the Link
// that finds the leader, and the local socket through which commands reach it. It is not for outside
// programs.
//
// A Link believes only a controller's claim about itself, and the claim with the highest term. So a
// leader that hangs is left as soon as its successor speaks, with no timeout to wait for. The Link is
// a hint and no more: safety rests on the leader, which checks that it still leads.
//
// The local socket takes a caller's identity from the kernel alone, and passes on the public API,
// quorate.v1, to the controllers, StepService to nodes, and nothing else. It does not decode messages,
// so an old agent serves new calls.
package peer
