// Package pmix gives a step's tasks on one node a PMIx server, from which Open MPI learns their ranks and addresses. It is not
// for outside programs.
//
// The server is the library libpmix, which a static program cannot load. So it runs in a helper, quorate-pmix, as the job's
// owner. This package is the keeper's side, and holds the messages between the two (protocol.go).
//
// # The helper starts on demand
//
// Starting the library takes far longer than starting a task, and most steps never use it. So a [Server] only listens on a port
// of loopback, and tells the tasks that PMIx is there. When a process of the job's owner connects, the Server starts the helper,
// and hands it the listener and that connection. The helper passes each connection on to the library's own port.
//
// A task that connects has thereby shown that it needs PMIx. If the helper then cannot start, or dies, the Server aborts the
// step and says why. A step that never connects does not depend on the helper at all.
//
// # Trust
//
// The library believes the uid that a client states, so the name of the step's namespace holds a secret. The job's owner can
// tamper with the helper, so its messages are bounded, and ask for nothing that a task could not ask for through PMI.
package pmix
