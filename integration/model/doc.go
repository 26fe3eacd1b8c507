// Package model checks the lease protocol with the model checker spin, which tries every order of events in a
// small cluster. Its tests have the build tag model, and need spin and a C compiler. It is not for outside programs.
//
// lease.pml is the model. It holds that no lease is live once a node's attempts have been requeued, and that no
// grant ends a live lease. Its parts stand for this code, and a change to one needs a change to the other:
//
//	takeGrant, dateFrom        agent/lease.Lease.Renew
//	VOUCH, carries, the disk   agent/reconcile: witness.go and renewer.go
//	WITNESS, verdict           server/lease.Table
//	the confirmation           server/fleet/tracker: Session.renew
//	REPLACE                    server/fleet/tracker: Session.mustWait; rpc/peer.Witness
//	LENGTH                     fsm: shortenLease, and what a new document does to a node's lease
//
// The tests also plant each bug that the model names, and check that it is found.
package model
