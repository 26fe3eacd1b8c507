// Package console is what every command has around it: its streams and environment, its connection to
// the cluster, its help, and the way that an error becomes lines and an exit status. It is not for
// outside programs.
//
// Whatever this package writes to standard error, or as JSON, is free of control sequences. Text for
// standard output goes through Printable.
package console
