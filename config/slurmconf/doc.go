// Package slurmconf makes a cluster document from a Slurm site's slurm.conf, the files that it
// includes, and the gres.conf and topology.conf or topology.yaml beside it. It is not for outside programs.
//
// Nothing is dropped silently. Each setting has a flag, claimed, which the code that converts it sets. Every setting
// that is still unclaimed at the end goes into the report. The document is checked by config.Parse before it is
// returned, and an error in it is reported with the line of Slurm's files that it came from.
package slurmconf
