// Package nodes tests the care of compute nodes: when a failure drains the node and when it counts against the job,
// missing hardware and mounts, health checks, reboots and ssh. It holds only tests.
//
// Package leases tests nodes that fall silent.
package nodes
