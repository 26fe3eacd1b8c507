// Package ops holds the subcommands of quorate, a file each. It is not for outside programs.
//
// A subcommand parses its arguments, calls the SDK or a daemon's Run, and prints. Results go to
// standard output and all else to standard error. Whatever prints a table also takes --json, whose
// field names are permanent.
package ops
