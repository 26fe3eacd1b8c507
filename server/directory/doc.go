// Package directory resolves users and groups through the host's name service. It is not for outside
// programs.
//
// It runs getent, because a static binary's os/user reads only /etc/passwd and would miss every LDAP
// or SSSD user. To getent, a name service that is down looks the same as one that has no such entry. So
// an entry that has been found stands in for an hour if it goes missing, and a user who was never found
// is an error that may pass ([ErrUnknownUser]), never a user without a name or groups.
//
// There are three kinds of lookup, each cached by itself, so that a caller waits only for what it needs:
// a user's name, which every call asks for; the groups that a user is in, which only a job's owner needs;
// and the names of those groups, which in a large directory is by far the slowest.
package directory
