// Package topology reads the shape of a host: its sockets, NUMA nodes, cores, threads, memory and GPUs. It is not for
// outside programs.
//
// The shape reaches a job in four steps:
//
//	Read            what /sys and /proc say, under any root directory
//	Host.Within     the part of that which the agent may use; Host.Claim gives it another shape
//	Host.Describe   cores that all have the same number of threads, and the figures for the leader
//	Offered         those of the cores that the leader gives out, after fsm/layout has applied the cluster document
//
// CPUs and NUMA nodes keep the kernel's numbers, which may have gaps. Sockets are counted from 0.
package topology
