// Package slurmconf makes a cluster document from a Slurm site's slurm.conf, the files that it
// includes, and the topology.conf and gres.conf beside it. It is not for outside programs.
//
// Nothing is dropped silently. Each setting that is read starts out unclaimed; the code that carries
// one over claims it, and whatever is unclaimed at the end is reported. The document is checked by
// config.Parse before it is returned, and a fault in it is blamed on the line that it came from.
package slurmconf
