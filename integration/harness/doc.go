// Package harness gives a test a cluster of its own, by way of quorate dev. It is not for outside
// programs.
//
// No cluster outlives its test, even if the test process is killed. A test that fails gets the end of
// every daemon's log. Commands are always the ones just built, never a Slurm that is installed.
//
// Tests wait on conditions, with Await, and hold jobs with gates; they never sleep. On a loaded machine
// an election may happen at any time, so no test may count on the leader staying the same.
package harness
