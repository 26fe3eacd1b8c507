// Package commands tests what a person sees at a terminal: Slurm's commands, quorate's own, and the examples of the
// manual. It holds only tests.
//
// Most of them are text scripts, the files testdata/*.txtar, so a bug report becomes a test without any Go.
// scripts_test.go runs each on a cluster of its own, and docs/development.md describes the format. The Go tests
// here cover bad input, applying the cluster document, and quorate dev.
package commands
