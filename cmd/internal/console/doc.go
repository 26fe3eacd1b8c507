// Package console is the surroundings of a command: its streams, environment and files, its connection to the
// cluster, its help, and the way that an error becomes lines and an exit status. It is not for outside programs.
//
// A command describes itself as a [Command], and [Console.Run] runs it:
//
//  1. It scans the arguments with the command's table of options.
//  2. It applies the options that variables stand for, and then those of the command line.
//  3. It calls the command's Run. [Console.Client] connects on first use, so --help needs no cluster.
//  4. It flushes standard output, and reports any error. An [ExitError] gives its exact lines and status. Errors of
//     getopt and refusals of the cluster are put into Slurm's words.
//
// Commands reach the process through the console. [Console.Origin] reads what a job's request needs to know of it, and
// [Files] opens the files that a user names. A test can therefore run a command in its own process.
//
// The conventions that belong to Slurm's commands, such as their version and the texts of refusals, are in slurm.go.
//
// Whatever this package writes to standard error, or as JSON, is free of terminal control sequences. A command
// passes users' text through [Printable] before it writes that to standard output.
package console
