// Package fsm is the replicated state and the commands that change it. It is not for outside programs.
//
// Every controller applies the same commands in the same order and must reach the same state, in
// this release and in later ones. So:
//
//   - Apply reads no clock, no random source and no local setting, does no I/O, uses no floating
//     point and never ranges over a Go map. Time arrives in the command.
//   - The log records decisions, not the reasoning behind them, so the scheduler is free to change.
//     Apply checks each decision against the state that it meets, and drops one that went stale.
//   - Any change to what Apply does, down to the wording of an event, needs a new cluster [Version],
//     and takes effect only once the cluster is at that version.
//   - Every stored field is marked with the version that brought it. [State.Encode] refuses a command
//     that holds a newer one than the cluster's, and [Decode] and [Restore] stop at an unknown one.
//
// Records are protobuf messages that never change once they are stored; a change stores an edited
// copy. They live in copy-on-write B-trees, so [State.Fork] takes constant time and readers of the
// old State never block Apply.
//
// A snapshot holds only the records. Every index is a function of them, kept by the store functions
// (storeJob, storeNode and so on), which both Apply and Restore go through.
package fsm
