// Package broadcast copies a file, and the libraries that it needs, to the nodes of a running job, for sbcast and srun --bcast. It
// is not for outside programs.
//
// Each node gets a stream of its own from this host, a block at a time, so memory does not grow with the file. A stream that breaks
// because an agent restarts begins again.
package broadcast
