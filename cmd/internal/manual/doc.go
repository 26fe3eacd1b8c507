// Package manual makes the man pages and the shell completions of quorate and of the Slurm commands,
// from the same tables that their help comes from.
package manual
