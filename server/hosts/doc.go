// Package hosts is the leader's side of keeping every daemon up to date; rpc/membership is the daemon's side. It is not for
// outside programs.
//
// Every daemon, whether a controller, a node or a login host, holds one DaemonService.Sync stream to the leader. [Service]
// accepts those streams, and hands each to the [Registry] of the current term. On its stream a daemon reports its
// program, the expiry of its certificate and the revision of its trust bundle. The leader sends it:
//
//   - The trust bundle, at first and whenever it changes. That is the controllers' addresses, the revoked certificates and
//     the gossip keys.
//   - A new certificate, when half of the old one's lifetime has passed.
//   - An order to inspect the program on its disk, or to restart into it, for quorate upgrade.
//   - An order to stop, if it is a controller that has been removed.
//
// The leader ends the stream of a daemon that is revoked, or whose release cannot take part at the cluster's version.
//
// The gossip key is replaced in steps, so that no daemon sends with a key that another cannot read yet. [Registry.Run]
// commits the next step only when every connected daemon has reported the present trust bundle.
//
// [CheckInvitation] says whom a join token still admits after hosts have been revoked.
//
// A Registry remembers nothing past its term. Each daemon finds the next leader and reports everything again, so a new leader
// allows them some time to reconnect before it treats its list as complete.
package hosts
