// Package harness gives a test a cluster of its own. It is not for outside programs.
//
// A package of tests calls [Main] from its TestMain. The first test that needs the programs builds them from this
// source, so commands are never those of a Slurm that is installed. There are three ways to get hosts:
//
//   - [Start] returns a [Cluster] that quorate dev runs on loopback. Most tests use it. With [WithUsers], which
//     takes root, the cluster also knows three ordinary users.
//   - [NewMember] returns one daemon that the test sets up as an operator would, with quorate init or join.
//   - [NewNetwork], which takes root, gives each host its own namespaces, on a switch that the test can partition.
//
// No cluster outlives its test, even if the test process is killed. A test that fails prints the end of every
// daemon's log.
//
// Tests wait on conditions with [Await], and hold a job at a known point with [Gate]; they never sleep. On a loaded
// machine an election may happen at any time, so no test may count on the leader staying the same.
package harness
