// Package integration tests Quorate as its users meet it: real daemons and commands, as separate
// processes, on a development cluster for each test. It holds only tests; package harness starts the
// clusters.
//
// Tests that need root are named TestRoot... and have the build tag root.
package integration
