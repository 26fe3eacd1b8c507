// Package sdiag prints the leader's statistics under the labels that monitoring tools read from Slurm's
// sdiag. It is not for outside programs.
//
// One pass does the work of both of Slurm's schedulers, so both of its sections describe the same passes.
package sdiag
