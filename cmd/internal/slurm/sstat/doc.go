// Package sstat shows what a running job's script and steps have used so far, as their nodes measure it.
// It is not for outside programs.
package sstat
