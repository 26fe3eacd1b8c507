// Package upkeep is a host's side of being a member: joining, and from then on attending the leader,
// which sends it the trust bundle and new certificates, and has it restart for an upgrade. Controllers, nodes
// and login hosts all do the same. It is not for outside programs.
package membership
