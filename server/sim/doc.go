// Package sim replays a trace of jobs through the real state machine and the real scheduler, on
// virtual time. It stands in only for the leader's loop and the nodes, so what it measures is what a
// cluster would do. The same trace and configuration always give the same result. It is not for
// outside programs.
package sim
