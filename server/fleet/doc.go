// Package fleet is the leader's side of the compute nodes: their sessions, whether they respond, and
// their leases. It is not for outside programs.
//
// A [Fleet] lasts for one term and remembers nothing that matters beyond it. What a node is told is a
// function of the committed state, and what a node says is committed before it has any effect.
// Package tracker makes the decisions; this one gives them streams, goroutines and a clock. It also asks
// other nodes about a path that has failed on one; see paths.go and pathCheck.go.
package fleet
