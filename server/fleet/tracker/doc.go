// Package tracker makes the leader's decisions about the compute nodes: what each is told, which respond, whose lease is
// renewed, and which is given up. It is not for outside programs.
//
// A [Tracker] lasts for one term, and has a [Session] for each node that is connected. The package starts no goroutine,
// reads no clock of its own, and blocks only in a [Term] or in sending. The same events give the same calls in the same
// order. So package fleet runs it on real streams, and integration/simulation runs it on virtual time.
//
// # The life of a session
//
//  1. [Tracker.Open] checks the node's Hello.
//  2. [Session.Attach] makes the session the node's only one, and ends an earlier one.
//  3. [Session.Register] passes a Raft barrier and commits the Hello. If the agent lacks the records of attempts that the
//     node still holds, it may be another host under the same name, and the session waits without work instead (wait.go).
//  4. [Session.Update] sends a Welcome that lists the node's attempts. After that it sends only the difference between
//     what it has sent and the committed state, whenever [Tracker.Notify] wakes it. It sends a message of at most 1 MiB,
//     or one assignment, at a time, and users take turns (outbound.go).
//  5. [Session.Receive], [Session.Handle] and [Session.Renew] take what the node says. Handle commits reports and records
//     witnesses. Renew renews the lease meanwhile (inbound.go).
//  6. Any error ends the session, and [Session.Detach] removes it. The node then opens another, and repeats whatever has not
//     been confirmed.
//
// # The review
//
// [Tracker.Review] looks at all nodes together (review.go). It commits the give-ups that the lease table has decided on,
// records which nodes respond, suggests witnesses (witnesses.go), and asks the witnesses of silent nodes. Package
// server/lease explains that protocol.
//
// A node that does not respond only gets no new work. Its jobs are requeued when it is given up, and not before. If the site
// has a fence program, Review may hasten that by having the node's power cut (fence.go).
//
// Review also puts idle nodes to sleep and wakes those that jobs wait for, by the site's programs (power.go).
package tracker
