// Package tracker makes the leader's decisions about the compute nodes: what each is sentState, which respond,
// whose lease is renewed, and which is given up. It is not for outside programs.
//
// It starts no goroutine, reads no clock of its own, and blocks only in a [Term] or in sending. The same
// events give the same calls in the same order, so a simulation can replay it.
package tracker
