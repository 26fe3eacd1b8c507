// Package slurm is Slurm's commands on top of Quorate's API. It is not for outside programs.
//
// Each command is a package below this one, and is built from the same parts: getopt (a table of
// options), table (a table of output fields), notation (Slurm's ways of writing values), view (what
// is shown of a job or a node), request (the options that describe a job) and console (streams,
// connection and error lines). Help and the reference in docs/slurm.md come from the tables.
//
// A command must start in a few milliseconds. So tables are built by functions, only for the command
// that runs, and nothing here imports the daemons' libraries or package config.
package slurm
