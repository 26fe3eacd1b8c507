// Package salloc gets a job without a script, and runs a command on this host while the job lasts. It
// is not for outside programs.
package salloc
