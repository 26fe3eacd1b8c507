// Package reconcile makes an agent's decisions. It stands between the leader and the keepers, and holds
// nothing that it cannot learn again from them. It is not for outside programs.
//
// It holds to these rules:
//
//   - An attempt is handed to a keeper only when every keeper, live or dead, is known to have no
//     record of it, and every attempt that the node no longer holds is dead.
//   - A result is repeated on each session, and kept on disk, until the leader releases the attempt.
//   - Witnesses are saved, and every keeper fences, before the leader is asked to record them.
//   - A witness notes that it vouches before it does.
//
// It starts no goroutine, and reaches clocks, disks and the network only through a [Host]. The same
// events give the same calls in the same order, so a simulation can replay it.
package reconcile
