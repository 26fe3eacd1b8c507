// Package dev runs a development cluster: real daemons, with real TLS, as detached processes on
// loopback. It is not for outside programs.
//
// A cluster is a directory:
//
//	cluster.json   its sizes and addresses
//	bin/           the programs that it runs, and the Slurm-named links
//	NAME/          a daemon's data directory
//	NAME.log       its output, over all its runs
//	NAME.pid       its process: the pid, then what tells it from a later one with that pid
//	NAME.sock      its local socket, unless the path would be too long for one
//
// Each cluster has a /24 of 127.0.0.0/8 to itself, and each daemon an address in it. All use one port,
// below those that the kernel hands out, so nothing takes a daemon's port while it is down.
//
// No process supervises a cluster. Each command finds the daemons by their pid files, and never signals an unrelated
// process that has been given a daemon's old pid.
package dev
