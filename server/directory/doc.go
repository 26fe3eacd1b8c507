// Package directory resolves users and groups through the host's name service. It is not for outside
// programs.
//
// It runs getent, because a static binary's os/user reads only /etc/passwd and would miss every LDAP
// or SSSD user.
package directory
