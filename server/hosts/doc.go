// Package hosts is the leader's end of every daemon's upkeep: it knows which daemons there are and what
// they run, sends them the trust bundle, renews their certificates and steps the gossip key along.
//
// It remembers nothing past a term. Each daemon finds the next leader and says all of it again.
package hosts
