// Package agent is the daemon of a compute node or a login host. It is not for outside programs.
//
// On a node, the agent stands between the leader and the keepers, and holds nothing that it cannot
// learn again from them, so it may be killed at any moment. It holds to these rules:
//
//   - An attempt is handed to a keeper only when every keeper, live or dead, is known to have no
//     record of it, and every attempt that the node no longer holds is dead.
//   - A result is repeated on each session, and kept on disk, until the leader releases the attempt.
//   - Witnesses are saved, and every keeper fences, before the leader is asked to record them.
//   - A witness notes that it vouches before it does.
//
// The decisions are made by ledger, tenure and witness, which read no clock and do no I/O. One
// goroutine, in node.run, feeds them events and carries out what they return.
package agent
