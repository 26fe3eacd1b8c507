// Package fsm is the replicated state and the commands that change it. It is not for outside programs.
//
// Raft gives every controller the same [Command] values in the same order. Each controller passes them to
// [State.Apply], and so each has the same [State]. This package knows nothing of Raft, the network or the disk. Package
// server/replica connects it to those.
//
// # Using it
//
// The leader prepares a command from the state as it is then, and [State.Encode] makes it an entry for the log. Once
// the entry is committed, every controller does this:
//
//	cmd, err := fsm.Decode(entry)
//	next := state.Fork()
//	result, effects := next.Apply(index, term, cmd)
//
// The [Result] goes back to whoever asked. A refusal is a result too, and changes nothing. The [Effects] say which
// nodes have something new to hear, and which mail to send. Apply itself never acts: a controller that restarts
// applies old commands again, and must not launch their jobs twice.
//
// Fork takes constant time, and leaves the old state as it was. So readers, the scheduler and a snapshot each keep the
// state that they began with, take no lock, and never hold up Apply. That works because a stored record never
// changes. To change one, code makes a copy (Job.edit, or table.Edit for a protobuf message), sets its fields, and
// stores it. Comments call such a copy "edited".
//
// # The rules of Apply
//
// Controllers of two releases may apply one log, and must reach the same bytes. So:
//
//   - Apply reads no clock, no random source and no local setting, does no I/O, uses no floating point and never
//     ranges over a Go map. The time arrives in the command.
//   - The log holds decisions, not the reasoning behind them, so admission and the scheduler are free to change.
//     The state may have moved on between a decision and its commit. Apply therefore checks each decision against the
//     state that it meets, and drops one that has gone stale.
//   - Any change to what Apply does, down to the wording of an event, needs a new cluster [Version], and takes effect
//     only once the cluster is at that version. The older behaviour is in files named *_v1.go.
//   - Every stored field is marked with the version that brought it. Encode refuses a command that holds a newer one
//     than the cluster's, and [Decode] and [Restore] stop at an unknown one.
//
// # The parts of the state
//
// A State is a set of tables, which state.go lists. A table has one kind of record, the indexes that follow from
// those records, and the methods that read them. A snapshot holds only the records (snapshot.go). Restoring one stores
// them through the same functions that Apply uses, such as storeJob and storeNode, which rebuild the indexes.
//
// The rules that change the state are methods of txn, which is the state during one command. apply.go names the
// rule for each kind of command.
//
// Parts that need no knowledge of jobs have packages of their own:
//
//	table     the copy-on-write maps and sets
//	intern    the sharing of equal values in memory
//	resource  the vector in which all resources are counted
//	layout    the nodes and partitions, as jobs see them
//	accounts  accounts, associations, QOS, grants and their limits
//	usage     past use, for fairshare
//
// # The life of a job
//
// job_state.go has the table of a job's legal moves:
//
//	PENDING -> RUNNING -> COMPLETING -> COMPLETED, FAILED, TIMEOUT, ...
//	   ^                      |
//	   +------ requeue -------+
//
// Each stay in RUNNING is an attempt, and attempts are numbered. These commands move a job:
//
//  1. Submit adds it as PENDING (submit.go). A hold, a dependency (dependency.go) or a begin time may keep it from the
//     scheduler. Once none does, it is eligible, and joins a [Group] of the queue (queue.go).
//  2. Schedule starts an attempt (schedule.go). The job is RUNNING, and each of its nodes has an [Assignment]. The
//     leader sends every node its assignments, so a node hears only of what is committed. The site's programs on the
//     leader may have to pass first, and may run again at the attempt's end (hooks.go).
//  3. ReportAttempts brings a node's news (attempt.go). A report names its attempt, so a late or repeated one changes
//     nothing.
//  4. Something decides how the attempt ends: the script's exit, a user's ControlJobs (control.go), a preemption or
//     the failure of a node. All of its nodes are told to stop. The job is COMPLETING, or still RUNNING while a
//     preemption's grace time lasts.
//  5. Each node reports that nothing of the attempt is left there, and loses its assignment. For a node that has gone
//     silent, GiveUpNode stands in for that report once its lease has run out (lease.go; package server/lease has the
//     protocol). Only when the last assignment is gone is the attempt concluded. That is why a job never has two live
//     attempts. What it cost is then charged to its allocations (spending.go).
//  6. The job either goes back to PENDING and counts a requeue (requeue.go), or takes its final state. A failure is
//     also evidence against its node, which may be drained for it (blame.go). A job with auto_resume keeps its nodes
//     through such a requeue (resume.go), and the site's program may cut a silent node's power to hasten it (fence.go).
//  7. A finished job enters the outbox (outbox.go), from which each controller copies it to its history database.
//     ConfirmHistory says that a majority has it. After min_job_age, a Tick then drops it from the state (tick.go).
//
// While it runs, an attempt may go on without nodes that it has lost (lost_nodes.go) or that a ShrinkAttempt drops (shrink.go).
//
// An array is one record with a set of indexes. A task is split off into a record of its own when it starts, or when a
// command treats it differently from the rest. A record whose indexes are scattered is cut into several (array.go).
//
// The runs of a crontab entry are ordinary jobs, each of which the leader queues when the one before has finished (crontab.go).
//
// A node's state has a table of legal moves too, in node_state.go. node_power.go puts nodes to sleep and wakes them, and
// node_delete.go removes them.
//
// Two other things go to the history as finished jobs do: the periods in which a node or an advance reservation stayed as it
// was (period.go), and the jobs that are imported from another scheduler (import.go).
//
// # Repeated requests
//
// A client that hears no answer sends its request again, with the same id. The state keeps the result of each request
// that succeeded for an hour (answers.go), and Apply returns that instead of acting twice. So one submission never makes
// two jobs. A request that was refused is decided again.
//
// # Bounds
//
// Every command waits for the one before it, and every controller holds the whole state. So no user may make a command
// long or the state large.
//
//   - Apply counts its work (work.go). A command that picks many jobs does a step of about 10 ms and leaves the rest in the
//     backlog, and so does the end of a job on which many depend. Each Tick does a further step (backlog.go). The
//     request's answer is Unfinished until the last.
//   - The state counts each user's bytes, and refuses what would pass the quota (storage.go).
//   - What belongs to no user, such as the events, has a bound in bytes of its own.
//
// # A job in memory
//
// The log, snapshots and the history hold protobuf messages. In memory a [Job] is smaller, since there may be a
// million. It points to an owner, a [Shape], launch data, a script and an environment that it shares with other jobs,
// and keeps the rest encoded (job_spec.go). Its environment may be a difference from another (environment.go).
// job_record.go converts between the two forms, byte for byte. From cluster version 2, a series of records holds each
// large part that jobs share once (shared_parts.go).
//
// # Tests
//
// testdata has scenarios as text, whose commands are in scenario_test.go. property_test.go applies random commands to
// two states, forks and restores one of them at random, and requires that they stay equal.
package fsm
