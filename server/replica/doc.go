// Package replica keeps one controller's copy of the replicated state: hashicorp/raft on bolt, with the state machine of
// package fsm. It is not for outside programs.
//
// # Reading and writing
//
// [Open] loads the latest snapshot and the log, and joins the group. Raft then hands each batch of committed entries to the
// machine (machine.go), which applies it to a fork of the state and publishes the result. A published state never changes, so
// [Replica.State] needs no lock. Anyone may call it, but its answer may be out of date.
//
// Only the holder of a [Term] can do more. [Replica.Run] calls its argument with a new Term each time that this controller
// becomes the leader, once the state holds everything that earlier leaders committed.
//
//   - [Term.Propose] commits a command and returns its result. After an error the command may still take effect. Users'
//     commands take turns, and only a few MiB of them are in flight (proposals.go).
//   - [Term.Read] commits a barrier, so its state holds everything that any controller had acknowledged before the call.
//     Callers that ask at the same time share one barrier.
//
// A leader's own decisions carry the number of their term, and the state machine ignores one that commits in another term.
// [Replica.Leadership] tells the rest of the controller whether it leads, follows, or does neither.
//
// # What is added to hashicorp/raft
//
//	damage.go        a checksum for each entry
//	strict_disk.go   the process ends when it cannot write or read its log
//	watchdog.go      a controller whose log or state machine hangs withdraws from the group until it recovers
//	streams.go       Raft's connections, over mutual TLS; withdrawing closes them
//	timeouts.go      Raft's timeouts follow the speed of the disk and the size of the cluster
//	transport.go     a follower that returns gets entries at once, without Raft's back-off
//	checkpoints.go   states that are kept until they are hashed, so that the controllers can compare them
//
// # Bounds in bytes
//
// Raft counts entries, and one entry may have 16 MiB. So:
//
//	log_store.go     Raft gets a placeholder for a large command. The cache and each write are bounded in bytes
//	transport.go     so is each call to a follower
//	patient_conn.go  a call's timeout bounds the time without progress
//	compaction.go    a snapshot is taken when it saves its own size. Old entries stay while a follower needs them
//	snapshots.go     a snapshot is synced as it is written
//	shrink.go        the log's file is replaced with a copy when most of it is free
//	mapping.go       its pages are dropped from the resident memory
//
// # The data directory
//
// raft.db holds the log, and also the cluster's id and this member's id (disk.go). A controller that loses its log thus loses
// its id too, and cannot vote a second time in an election that it has forgotten. offline.go prepares the directory while no
// controller runs: for a new cluster, for a new member, from a backup, or for a sole survivor.
package replica
