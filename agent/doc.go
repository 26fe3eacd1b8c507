// Package agent is the daemon of a compute node or a login host. It is not for outside programs.
//
// On a node, package reconcile makes the decisions. One goroutine, in node.run, feeds it events from
// the leader, the keepers and the other nodes, and carries out what it asks. The agent may be killed at
// any moment.
package agent
