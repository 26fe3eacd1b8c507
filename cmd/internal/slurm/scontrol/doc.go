// Package scontrol shows and changes jobs, nodes and reservations. It is not for outside programs.
//
// Words and keys ignore case and may be cut short, as in Slurm. A record is Key=value words, under
// Slurm's keys and in its order; a value that may hold spaces comes last on its line. Keys that Slurm
// lacks contain none of its keys, so that a script's grep finds what it always found.
package scontrol
