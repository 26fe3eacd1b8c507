// Package reconcile makes an agent's decisions: which attempts go to which keeper, what the leader is told, and how the
// node's lease is renewed. It is not for outside programs.
//
// The leader knows what the node should run, and the keepers know what it does run. A [Node] stands between them, and
// holds nothing that it cannot learn from them again, except its witnesses, which it saves. So an agent may be killed at
// any moment, and the next one carries on.
//
// # Use
//
// The caller gives a Node any number of events, and then calls [Node.Reconcile], which acts through the [Host] and returns
// when it must be called again. A Node starts no goroutine, and reaches clocks, disks and the network only through its
// Host. The same events give the same calls in the same order, so integration/simulation runs this very code.
//
//	Event                  Carries
//	[Node.FromLeader]      a peer.SessionResponse: the Welcome, settings, assignments, releases, a lease, or a witness query
//	[Node.SessionEnded]    the loss of the stream to the leader
//	[Node.FromKeeper]      a wire.Update: the Hello, reports, steps, or a lease request
//	[Node.KeeperDied]      the death of a keeper, whose jobs may still live
//	[Node.KeeperCleanedUp] that keeper's journal, once its jobs are dead
//	[Node.FromNode]        a wire.WitnessMessage from another node
//
// Any message may be lost. Each session with a leader begins with a Welcome, which lists every attempt that the node
// holds, and each connection to a keeper begins with a Hello, which reports every attempt that the keeper knows. Those
// two make up for whatever was lost before them.
//
// # Parts
//
//	attempts.go   a table with an entry for each attempt: what the leader wants, and what the keepers have reported
//	keepers.go    which keepers live, and which one gets new attempts. It starts one if there is none
//	renewer.go    turns the keepers' lease requests into messages for the leader and the witnesses, and their answers into grants
//	witness.go    this node as a witness of others
//	probes.go     tests that this node can reach its own witnesses
//	leases.go     connects the last three to the Host
//
// # The life of an attempt
//
//  1. The leader sends an assignment, with the launch that says what to run.
//  2. The Node has the Host turn the launch into a plan, and sends that to the current keeper in an order. Later changes of
//     the assignment, such as a signal or a stop, follow as orders without a plan.
//  3. The keeper reports the attempt as ready or running, and then as ended. The Node passes each report on to the leader,
//     and repeats the latest on each new session.
//  4. The leader commits the end, and releases the attempt. The Node tells the keeper to forget it, and drops its entry.
//
// If the keeper dies before the end, its journal decides. An attempt with a finished record is reported as recorded. One
// with an unfinished record goes to the new keeper for its epilog alone, and is then reported as that record says, which is
// lost unless its script had ended. One without a record has never started, so the new keeper runs it, unless the journal is
// damaged or the attempt has been reported as begun; it then counts as lost too.
//
// # The lease
//
// server/lease explains the protocol. Every sixth of the lease, and at least once a minute, the Node asks each live keeper
// for a lease request, and sends the leader a renewal with the nonces of all of them. The leader's answer becomes a grant
// for each keeper. When less than 70% of a lease is left, a renewal has been missed. The Node then asks twice as often, and
// sends the request to its witnesses too. Once a majority has vouched for one nonce, that keeper gets a witnessed grant.
//
// As a witness, the Node vouches for whoever asks, but only while it has no leader: it has no session, or no renewal of its
// own has been confirmed for a third of the lease. Before it gives a node up, the leader asks that node's witnesses how long
// ago they last vouched for it.
//
// The leader suggests the witnesses, and the node takes them up in steps. It saves the suggested set as proposed, waits until
// every keeper fences, and asks the leader to record the set. Until the leader confirms that, the node cannot know which set
// the leader would ask, so it needs a majority of both.
//
// # Invariants
//
//   - An attempt starts at most once. It is handed over to run only when every keeper, live or dead, is known to have no
//     record of it, and a keeper syncs a record before it starts anything.
//   - New work never runs beside old. Nothing is handed over before the leader has said what the node holds, nor while an
//     attempt that it has released still lives.
//   - No result is lost. It is repeated on each session, and a dead keeper's journal is kept, until the leader releases the
//     attempt.
//   - The leader never counts on fencing that will not happen. Witnesses are saved, and every keeper fences, before the
//     leader is asked to record them.
//   - A witness never understates its vouching. It notes the time before it answers, and after a restart it counts from its
//     own start, since its predecessor may have vouched for anyone until then.
package reconcile
