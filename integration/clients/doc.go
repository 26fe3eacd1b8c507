// Package clients drives programs that were written for Slurm, unmodified, against a real cluster. It
// holds only tests, which have the build tag clients: .ci/install installs the programs, and make
// test-clients runs the tests.
package clients
