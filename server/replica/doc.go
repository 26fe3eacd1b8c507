// Package replica keeps one controller's copy of the replicated state: hashicorp/raft on bolt, with
// the state machine of package fsm. It is not for outside programs.
//
// Anyone may read the latest state. Only the holder of a [Term] can change it, or read it with the
// assurance that nothing newer was acknowledged anywhere.
//
// A replica that cannot write its log or apply it withdraws from the group until it can (watchdog.go).
// Raft's timeouts follow the speed of the disk and the size of the cluster (timeouts.go).
package replica
