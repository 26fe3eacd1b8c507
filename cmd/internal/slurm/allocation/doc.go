// Package allocation is what srun, salloc and sstat share: getting a job that has no script, finding a
// job's nodes, and keeping streams to them. It is not for outside programs.
//
// Once a job has started, nothing here needs a controller. A stream to a node is opened again whenever
// it fails for want of a daemon, so a restart of an agent on the way disturbs nothing.
package allocation
