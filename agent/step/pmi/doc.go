// Package pmi is the server that MPI libraries such as MPICH ask for their rank and for each other's
// addresses. It speaks PMI-1.1 and PMI-2. It is not for outside programs.
//
// One Server serves one step's tasks on one node, each over a socket that the task inherits. Tasks put
// keys and values, and meet at a fence, after which every task sees what any of them put. All that the
// Server needs of the other nodes is one exchange of bytes at each fence; how that travels is up to
// its owner.
//
// Tasks are users' programs, so nothing that they send is trusted: a message and the store are bounded,
// and a task that breaks the protocol loses its socket. Spawning and name publishing are refused.
package pmi
