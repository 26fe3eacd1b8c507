// Package request holds the options that describe a job, which Slurm's submitting commands share, and
// turns them into a JobSpec and an environment. It is not for outside programs.
//
// A later use of an option replaces an earlier one. Options that bear on one another are kept apart
// until Spec, so their order does not matter.
package request
