// Package step works out where a step's tasks go and what they are told: their nodes, their variables
// and the names of their files. It does no I/O, and is not for outside programs.
package step
