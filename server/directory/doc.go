// Package directory resolves users and groups through the host's name service. It is not for outside programs.
//
// It runs getent, because a static binary's os/user reads only /etc/passwd and would miss every LDAP or SSSD user. A
// controller that is root runs getent as nobody, since users choose its arguments.
//
// There are three kinds of lookup. Each has its own cache, so that a caller waits only for what it needs:
//
//   - A user's name, which every call asks for ([Directory.Name], [Directory.Find]).
//   - The groups that a user is in, which only a job's owner needs ([Directory.Owner]).
//   - The names of those groups, which in a large directory is by far the slowest.
//
// Callers that want the same entry share one lookup, and an answer is used for a minute. A caller that stops waiting does not
// stop the lookup, so a later call finds its answer. Users choose the names in their requests, so only a few that are
// new are looked up at once, and the lookup of a caller never waits for those.
//
// To getent, a name service that is down looks the same as one that has no such entry. So when an entry that was found before
// goes missing, the stale answer is used for up to an hour. A user who was never found gives [ErrUnknownUser], which a caller
// should treat as temporary. Such a user is never returned without a name or groups, since policy depends on those.
package directory
