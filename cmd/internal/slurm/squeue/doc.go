// Package squeue lists jobs. It is not for outside programs.
//
// The cluster does the filtering. Rows are formatted without fmt on the usual fields, since a queue
// may hold a million of them.
package squeue
