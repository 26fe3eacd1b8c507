// Package hardware holds the tests that need a host with sockets, threads, NUMA nodes and cgroup v2, or all of root's rights.
// make test-hardware runs them, and the node's tests that depend on the version of cgroups, as root in an emulated host.
//
// The host has 2 sockets of 4 cores with 2 threads each. CPUs 2n and 2n+1 are one core. CPUs 0-7 are the first socket and
// NUMA node 0, and CPUs 8-15 the second and node 1. Each NUMA node has 2 GiB. There is no network but loopback.
//
// The script boot builds the tests and the programs, packs them with some of this machine's programs, and starts QEMU. The
// script init is the host's first process. It runs each test binary with the system calls newer than Linux 4.18 denied, and counts a
// skipped test as a failed one.
//
// The tests are ordinary ones that use package harness, whose clusters have every cgroup controller there. Emulation is slow, so
// let one cluster serve many checks. Clusters give out the same CPUs, so a test of which CPUs a job gets needs only one node.
package hardware
