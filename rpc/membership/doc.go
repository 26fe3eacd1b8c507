// Package membership is a host's side of being a member of a cluster; server/hosts is the leader's side. Controllers, nodes and
// login hosts all use it alike. It is not for outside programs.
//
// [Join] makes a host a member. It makes a key, checks that a controller belongs to the cluster that the join token names,
// and exchanges the token for a certificate, which it saves in the host's keys directory.
//
// [Sync] runs for as long as the daemon does. It holds a stream to the leader, and opens another whenever the leader changes.
// The daemon reports its state at first and after each response. The leader responds with any of these:
//
//   - A trust bundle: the controllers' addresses, the revoked certificates and the gossip keys. The daemon saves and uses it.
//   - A renewed certificate.
//   - An order to inspect the program on disk. The daemon runs it, to learn its version and that it accepts the settings.
//   - An order to restart. Sync returns [ErrRestart], and the daemon closes its files and calls [Restart].
//   - The news that this controller has been removed. Sync returns [ErrRemoved].
//
// Sync also fails if the leader says that this release cannot take part at the cluster's version.
package membership
