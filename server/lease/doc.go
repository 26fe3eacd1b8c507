// Package lease is the leader's half of the lease protocol: it decides when the jobs of a silent node are surely
// dead, and chooses each node's witnesses. It reads no clock and does no I/O, and is not for outside programs.
// This comment describes the whole protocol, and its last section says where the other parts are.
//
// # The problem
//
// When a node goes silent, its jobs should run again elsewhere. But the leader cannot tell a node that is dead from one
// that is cut off and still computing, and two live copies of a job would write over each other's files. So the node must
// kill its own jobs when it has lost touch, which is called fencing, and the leader must wait until it surely has.
//
// A lease does that. A node may run requeueable jobs only while it holds a lease, and must keep renewing it. When a
// lease has gone unrenewed for longer than its length, both sides know without any message that the jobs are dead.
//
// A plain lease has a flaw. A node cannot tell being cut off from an outage of the controllers, so such an outage would
// kill every job in the cluster. Quorate adds witnesses for that case. They are other nodes, which tell a node whether
// they have lost the leader too, and later tell the leader what they said.
//
// # The parties
//
//   - The keeper is the process on a node that is the parent of its jobs. It holds the lease, and kills the jobs when the
//     lease runs out. If the keeper hangs, its watchdog does. A node has several keepers for a while after an upgrade.
//   - The agent is the node's daemon. It carries messages for the keeper, and may restart without harm to a job.
//   - The leader is the controller that leads Raft. It renews leases, and gives up nodes whose leases have run out.
//   - A node's witnesses are the agents of up to five other nodes. The set is on record in the replicated state.
//
// L below is the lease's length, which is the cluster's node_timeout, by default 5 minutes. The window W is L plus a
// margin, which is a tenth of L and at least a second. The margin allows for the kill to take effect, and for clocks that
// run at slightly different rates. Every party measures only durations, on its own monotonic clock.
//
// A node's epoch is a number in the replicated state that rises each time that the node is given up. Each lease and each
// assigned attempt carries the epoch in which it was issued. It is not fsm.Run.Epoch, which is the cluster's epoch.
//
// # Messages
//
// Between the keeper and its agent, on a Unix socket (package agent/wire):
//
//   - LeaseRequest holds a fresh nonce. The keeper remembers when it made that nonce.
//   - Grant repeats the nonce, and says whether it comes from the leader or from the witnesses. The keeper dates the
//     lease from the moment when it made the nonce, however late the Grant arrives.
//
// Between the agent and the leader, on the node's session (package rpc/peer):
//
//   - Renewal passes the keeper's nonce to the leader.
//   - Lease is the leader's answer: the same nonce, the node's epoch, and L.
//   - WitnessQuery asks an agent, as a witness, about some nodes that have been silent for W.
//   - WitnessAnswer gives a quiet time for each of those nodes: for how long the witness has surely not vouched for it.
//   - WitnessSet goes both ways. The leader suggests a set of witnesses, and the node asks to have it recorded.
//
// Between two agents, signed, over the gossip port (package agent/wire):
//
//   - WitnessMessage carries the keeper's nonce to a witness, and back again if the witness vouches. A witness vouches
//     only while it has no leader itself: it has no session, or its own lease has not been confirmed for L/3.
//   - A WitnessMessage may instead be a probe, by which a node tests that it reaches a witness. Probes only serve to warn
//     operators, and safety does not rest on them.
//
// In the Raft log (package fsm):
//
//   - GiveUpNode raises the node's epoch and ends its attempts, so that their jobs can be requeued.
//   - SetWitnesses records a new set of witnesses.
//   - ShortenLease records that the node no longer holds a lease from before node_timeout was lowered.
//
// Any message may be lost, delayed or repeated. A renewal commits only a Raft barrier, which changes no state.
//
// # A renewal
//
// The agent starts a renewal every L/6, and at least once a minute.
//
//	keeper                  agent              leader
//	  |<--Request(renew)------|                  |
//	  |--LeaseRequest(n)----->|                  |     the keeper notes the time t
//	  |                       |--Renewal(n)----->|
//	  |                       |                  |     commits a Raft barrier, which shows that it still leads
//	  |                       |                  |     restarts the node's clock (Table.Confirm)
//	  |                       |<--Lease(n, L)----|
//	  |<--Grant(n, L)---------|                  |     the lease now ends at t+L
//
// The leader restarts its clock after t. So when that clock shows W, this lease has been over for at least the margin.
//
// A renewal that is late is safe, but may cost the node its jobs. So it waits for little of what users do. It does not wait
// for the node's reports, the barrier waits only for the few commands in flight (server/replica), and the Lease goes before
// any assignment that has yet to be sent. A session renews one lease at a time, so grants keep the order of their documents.
//
// # An outage of the controllers
//
// With the default L, and a last renewal that was asked for at 0:00:
//
//	0:10  Every controller stops. All agents lose their sessions, so each is now willing to vouch.
//	0:50  A renewal is due, and there is nobody to answer it.
//	1:40  The next renewal finds less than 70% of the lease left. So the agent also sends this nonce to the witnesses.
//	      Each witness notes the time and vouches. With a majority for one nonce, the agent gives the keeper a
//	      witnessed Grant, and the lease runs for L from that request.
//	      This repeats whenever the lease runs low, and no job notices.
//	later A new leader begins with a new Table, in which every node counts as confirmed just now. The agents
//	      connect to it, get their leases from it again, and stop vouching.
//
// # Giving a node up
//
// Now one node is cut off from the controllers, again after a renewal at 0:00:
//
//	0:10  The node's session ends, and the leader sends it no more new work.
//	1:40  The node turns to its witnesses. They still have a leader, so they do not vouch.
//	5:00  The lease runs out, and the keeper kills every requeueable job.
//	5:30  The node has been silent for W. The leader sends its witnesses a WitnessQuery (Table.Query).
//	      A majority answers that they have not vouched during the last W (Table.RecordAnswer). From then on the
//	      Table refuses to confirm the node.
//	      The leader commits GiveUpNode (and calls Table.ClearExpired). The jobs are requeued and start elsewhere.
//	later The node returns, registers, and gets a lease of the new epoch. It kills whatever it still has of the old
//	      one, and only then takes new work.
//
// A node that has lost its power goes the same way, without the steps at 1:40 and 5:00. If instead the leader is cut off
// from most nodes, it hears from no majority of their witnesses and gives none of them up, while they vouch for each other.
//
// # Why it is safe
//
// The protocol keeps one invariant: once GiveUpNode is applied, no keeper of that node has a live lease of the old epoch,
// and none can get one. Suppose that the leader asked the witnesses at the time T, and then gave the node up.
//
//  1. This leader granted nothing that lasts until T. It confirmed no renewal from T-W on, and every lease is dated from
//     before its confirmation. It also refuses every renewal between its decision and the outcome of GiveUpNode.
//  2. No other leader did. A leader passes a barrier after a request arrives and before it answers, so each request that an
//     earlier leader answered was made before this term began. This leader's clocks start with its term, so that was before
//     T-W. If a later leader has taken over, GiveUpNode either is in its log already or is void.
//  3. The witnesses granted nothing that lasts until T. To extend the lease by a request from T-W on, a majority would have
//     had to vouch between T-W and T. A majority has answered that it did not, and any two majorities share a witness. An
//     answer may have been made at any time since T, so the leader requires a quiet time of W plus all of that time.
//  4. So the lease ran out at least the margin before T. Witnesses may vouch again afterwards, but the keeper takes a witnessed
//     Grant only while its lease is still live. Only a leader can revive a lease, and then with the new epoch.
//
// An attempt starts only under a live lease of its own epoch, so an assignment that was delayed past the give-up never starts.
// Safety does not rest on the rule that witnesses vouch only while they have no leader. That rule is what lets the leader
// give up a node that still reaches its witnesses.
//
// # Restarts and changes
//
// If a witness restarts, it forgets for whom it vouched. It then counts its quiet time from its own start.
//
// Another host may take a witness's name while the first is still vouching. So a witness is a name together with a gossip
// address, and the Table ignores an answer from any other address.
//
// Another host may take the node's own name while the first still runs its jobs. An agent that lacks the node's records gets
// no lease and no work until those attempts are over, which takes the node's being given up.
//
// When the set of witnesses changes, the node saves the new set before it asks for it, and needs a majority of both sets until it
// hears that the change is recorded. The leader restarts the node's clock when it records a change, and GiveUpNode is refused
// if the set on record is no longer the one that was asked.
//
// node_timeout may change. So the node's record keeps the longest lease that a keeper may hold, and W is computed from that. It
// falls only by ShortenLease, after a Renewal has shown that every keeper holds the shorter lease.
//
// A node may have no witnesses, as in a cluster of one. It is then never given up automatically, and kills nothing when its lease
// runs out. docs/failures.md lists what no lease can protect against, such as a kernel that cannot kill a process.
//
// A node that sleeps (fsm/node_power.go) holds no attempt, so it is never given up, and its witnesses are dropped from its record. It
// is replaced in other nodes' sets like any witness that is gone, and so is a deleted node. A node that joins under a deleted one's name
// begins at a higher epoch than that had (fsm/node_delete.go).
//
// A node that is known to be off needs no such wait. An operator may say so, or the site's fence program (fsm/fence.go).
//
// # Choosing witnesses
//
// A node that is lost together with most of its witnesses cannot be given up, so its jobs are stranded until it returns or an
// operator declares it off. The [Chooser] therefore picks witnesses that are unlikely to fail with the node: outside its rack,
// and away from the nodes that joined with it. A poor choice can delay a requeue, but is never unsafe.
//
// # Where the code is
//
//	server/lease          Table, the leader's clocks and its decision to give up; Chooser
//	server/fleet/tracker  sends and receives the leader's messages: Session.Renew, and Tracker.Review, which calls the Table
//	fsm                   applies GiveUpNode, SetWitnesses and ShortenLease
//	agent/reconcile       the agent's renewals (renewer.go), and its part as a witness (witness.go)
//	agent/lease           the keeper's rules: when an attempt may start, and when it must be killed
//	agent/keeper          enforces those rules, and has the watchdog
//	integration/model     a model of the protocol, which the model checker spin tries in every order of events
//	integration/leases    tests with real daemons; integration/simulation runs this code under random faults
package lease
