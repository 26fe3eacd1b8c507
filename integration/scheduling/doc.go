// Package scheduling tests the controllers' decisions about jobs on real clusters: admission and submit rules,
// placement, fairshare, requeues and preemption, dependencies, and the history of finished jobs. It holds only tests.
//
// The decisions themselves have faster tests in fsm and server/sched. These show that the commands, the log and the
// nodes carry them out.
package scheduling
