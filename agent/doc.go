// Package agent is the daemon of a compute node or a login host. It is not for outside programs.
//
// On a login host it only serves the local socket. On a compute node it also runs jobs, by way of these packages:
//
//	Package     Runs in      Job
//	reconcile   the agent    decides what to tell the leader, the keepers and the witnesses
//	variables   both         works out the variables and file names of a job's dialect
//	keeper      the keeper   a process that outlives the agent, and is the parent of the jobs
//	lease       the keeper   decides when attempts may start, and when they must be killed
//	launch      the keeper   the one pipeline that starts a script or a task
//	placement   the keeper   picks a job's cores, and the CPUs, NUMA nodes and GPUs of each task
//	step        the keeper   srun's steps: their nodes and shares, input and output, terminals and PMI
//	proc        both         starts processes as other users, and finds and ends their descendants
//	topology    the agent    reads the host's sockets, cores, NUMA nodes and GPUs from the kernel
//	cgroup      both         control groups
//	wire        both         the messages between an agent, its keepers and its witnesses
//	durable     both         files that survive a power cut
//
// This package is the I/O around reconcile. One goroutine, in node.run, feeds a reconcile.Node with events from the
// leader (session.go, backlog.go), the keepers (keepers.go) and the other nodes, and carries out what it asks (reconcile_host.go).
// For each new attempt, plan.go turns the leader's launch into the wire.Plan that a keeper runs. steps.go passes srun's
// calls on to the keeper that has their job. The rest detects the hardware, and has the node drained if some is missing,
// its disk is full or the site's health check fails.
//
// The agent may be killed at any moment. Jobs run on under their keeper, and the next agent takes them over.
package agent
