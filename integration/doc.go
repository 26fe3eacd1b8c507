// Package integration is the folder of the tests that meet Quorate as its users do: real daemons and commands, as
// separate processes, on a development cluster for each test. Package harness starts those clusters.
//
// make test runs these packages, one for each theme:
//
//	commands     the commands and the manual's examples, mostly as text scripts
//	scheduling   admission, backfill, fairshare, requeues and the history
//	placement    cores, sockets and GPUs for jobs and tasks, beside Slurm's layouts
//	launch       steps, signals, limits and confinement on a node
//	nodes        draining a faulty node, its hardware and mounts, and reboots
//	leases       silent nodes, witnesses, and outages of every controller
//	controllers  failover, restarts, membership, stalled disks and metrics
//	recovery     backups, damaged data, and the stored formats of earlier releases
//	security     ports, roles, users and joining
//	api          the gRPC API, its limits, events and the dashboard
//	simulation   a whole cluster under faults, in one process and on virtual time
//
// A test among them that needs root is named TestRoot... and has the build tag root; make test-root runs it.
//
// The other packages need more time or other programs, so each has a target of its own in the Makefile: bench,
// browser, clients, faults, hardware, install, model, rest, training and upgrade. The program oldkernel
// serves make test-old-kernel.
package integration
