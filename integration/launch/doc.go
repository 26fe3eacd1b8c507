// Package launch tests what happens to a job on its nodes: steps and srun, input and output, signals and time limits,
// PMI, resource limits, and the processes that a job leaves behind. It holds only tests.
//
// Those of cgroups and devices need root, and make test-root runs them.
package launch
