// Package keeper runs a node's jobs in a small process that outlives the agent, and gives the agent its [Handle] on such
// processes. It is not for outside programs.
//
// An agent must be free to crash, restart and be upgraded without harm to a job. So the jobs are not its children. They belong
// to a keeper, which holds all that must not be lost with the agent: their processes, time limits and exit statuses, and the
// lease. A keeper decides nothing about what runs, and never talks to the leader. It leaves the starting of processes to package
// launch, and srun's steps to package step.
//
// # Processes
//
//	quorate agent          starts a watchdog, and connects to the keeper's socket (handle.go)
//	  job-watchdog         the keeper's parent, which inherits its orphans if it dies (watchdog.go)
//	    quorate-keeper     the parent of the jobs (keeper.go)
//	      scripts, tasks, prologs and epilogs
//
// All three are the same program, and [Intercept] picks the part. Each keeper has a directory, spool/keepers/ID, with its
// sockets, its journal, and two lock files that tell whether it and its watchdog live (directory.go).
//
// An agent from a new binary starts a new keeper and tells the old one to retire, so several may run side by side. A keeper exits
// when it has no live attempt, its journal is synced, and it has either no agent or the order to retire.
//
// # Messages
//
// One goroutine serves the agent's connection. The agent sends a wire.Request, which may hold:
//
//	orders    an attempt's assignment, and the first time also its plan, which says what to run
//	release   attempts that the leader no longer counts on the node: kill them if they live, and forget them
//	renew     asks for a lease request
//	grant     renews the lease
//	retire    no new attempt will come
//
// The keeper sends a wire.Update, with reports of how far attempts have come, records of steps, or a lease request. The first on
// each connection has a Hello and reports every attempt that the keeper knows, so a new agent needs no memory. A repeat of any
// message is harmless.
//
// # The life of an attempt
//
// Each attempt runs on a goroutine of its own, in attempt.run:
//
//  1. It waits for a live lease of its epoch.
//  2. It syncs its first record to the journal. That record says "lost", which is what must be reported if no other follows.
//  3. It runs the prolog, and makes its cgroup and, if the site asks, its own /tmp.
//  4. A node other than the first reports READY, and runs steps until it is told to stop. The first node waits until the leader
//     says that all the others are ready, starts the script, and reports RUNNING. An allocation has no script, and lasts as long
//     as its client.
//  5. It is supervised (supervise.go): signals are delivered, and a stop or the time limit brings SIGTERM, and SIGKILL after
//     kill_wait. On the first node, so does output that has stopped growing (stall.go), or a step that has lost a node in a job
//     with auto_resume.
//  6. Every process that is left is killed, with the ssh sessions that have joined the job. If there is an epilog,
//     the result is recorded and the epilog runs.
//  7. The result is recorded as finished, and reported as ENDED. The report does not wait for that record's sync. The keeper
//     remembers the result until the agent releases the attempt.
//
// # The journal
//
// The journal is a file of wire.Records, each with its length and checksum, and the last record of an attempt counts. A keeper only
// writes it. The agent reads it once the keeper is dead ([Handle.CleanUp]), and removes it when the leader has released every
// attempt in it.
//
// # The lease
//
// server/lease/doc.go explains the protocol.
//
// Package agent/lease makes the keeper's decisions. The fence (fence.go) enforces them: it holds new attempts back while the
// lease is not live, and kills requeueable ones when it runs out. A keeper that hangs could not do that, so the fence writes its
// deadline to memory that it shares with the watchdog. Half a second past that deadline, the watchdog kills the keeper and all its
// jobs. The agent reads the same deadline, in case the watchdog hangs too.
//
// # Invariants
//
//   - An attempt of which no keeper has a record has never started, since nothing of it runs before step 2 has returned. That is
//     what lets the agent hand such an attempt to another keeper, and no other.
//   - A prolog or a script starts only under a live lease of the attempt's epoch. The lease is checked again just before the spawn,
//     since opening the job's files may have taken any time.
//   - An attempt is reported as ended only when its processes are gone and its epilog has run, so the leader may give its resources
//     away. If a process outlives SIGKILL by unkillable_timeout, the report says so, and the node is drained.
//   - No job outlives its keeper, so none runs without a fence. The watchdog kills them if the keeper dies, the keeper starts another
//     watchdog if that dies, and if both die the agent kills the jobs before it uses the journal.
package keeper
