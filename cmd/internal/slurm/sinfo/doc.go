// Package sinfo lists partitions and nodes. It is not for outside programs.
//
// Nodes share a line when they agree on every field that is printed, other than the fields that sum or
// list them. So the format decides how many lines there are.
package sinfo
