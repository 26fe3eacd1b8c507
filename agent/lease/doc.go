// Package lease is the keeper's half of the lease protocol: it decides when attempts may start, and when they must be
// killed. It reads no clock and does no I/O, and is not for outside programs. Read server/lease/doc.go first, which describes
// the whole protocol. This page has only the keeper's rules.
//
// # Messages
//
// [Lease.Request] makes the wire.LeaseRequest, which holds a fresh nonce, and remembers when it did. The wire.Grant
// repeats the nonce, and [Lease.Renew] takes it. The leader's grant also gives:
//
//   - The length, which is the cluster's node_timeout.
//   - The node's epoch, a number that rises each time that the leader gives the node up. Each attempt carries the epoch
//     in which it was assigned.
//   - Whether the lease fences. The agent sets this if the node has witnesses. A node without any is never given up
//     automatically, so it need kill nothing when its lease runs out. It only starts nothing new.
//
// # Rules
//
// A lease is dated from the request, not from the grant. The leader confirms a renewal after the keeper asked for it, so
// the lease ends no later than one length after that confirmation, however long either message took. A grant that is
// delayed or repeated gains the node no time, and clocks need agree only in their rates.
//
// The leader can renew a lease at any time, but witnesses can only extend one that is still live, in the same epoch and
// by the same length. The leader gives a node up when it has confirmed no renewal for a length and a margin, and a majority
// of the witnesses say that they have not vouched in that time. Any two majorities overlap, so the lease has run out by
// then, and by this rule no later vouching can bring it back.
//
// An attempt may start a process only under a live lease of its own epoch ([Lease.Admits]). An assignment that was
// delayed until the node had been given up therefore never starts: the only lease that the node can then get is of a
// later epoch ([Lease.Supersedes]).
//
// A requeueable attempt is killed when a lease that fences runs out, or when a lease of a later epoch arrives
// ([Lease.MustKill]). A job that is never requeued cannot run twice, and is spared.
//
// No grant ends a live lease. One that is older than the last is ignored. When node_timeout is lowered, a shorter lease is
// refused if it is half gone on arrival, and fencing begins only with a grant that leaves the lease live.
//
// The caller passes in the host's uptime, which also counts a suspension. keeper's fence enforces these decisions, and its
// watchdog enforces [Lease.Deadline] if the keeper hangs. integration/model checks the protocol with the model checker spin.
package lease
