// Package placement holds the tests of where tasks run: on which nodes, cores, NUMA nodes and GPUs.
//
// The property test joins the scheduler, the state machine and a node's choice of CPUs in one process, and puts random
// jobs and steps through them. make test runs it on made-up shapes, and make test-machines on those of real machines.
//
// testdata/layouts.txt has requests with what Slurm made of each. make test holds a cluster to that, and make test-slurm
// holds the file to a real Slurm. What the kernel reports for pinned tasks is checked in package hardware.
package placement
