// Package step runs the steps of a job, which srun starts, and holds the allocations of salloc. It is the node's side of
// peer.StepService, whose proto file gives the protocol. It runs in the keeper, so steps outlive the agent. It is not for
// outside programs.
//
// No controller takes part in a step. The client, srun, coordinates the nodes. Each node's agent authenticates its calls and
// passes them on to the keeper's [Server], which finds the job's [Set] and checks that the caller owns the job.
//
// # The life of a step
//
//  1. Reserve, on the job's first node (reservations.go). Package layout places the step's tasks on what the job's other steps
//     have left, or the step waits its turn. The client gets the layout, and the leader gets a record of the step.
//  2. Run, on each node of the layout (run.go). The node checks the layout, places its tasks on CPUs and GPUs (package
//     placement), and starts them through package launch, each with pipes or a terminal (task.go, terminal.go) and a way to the step's PMI and PMIx servers (pmi.go, pmix.go).
//  3. While the tasks run, a relay carries their output, exits and PMI fences to the client, and brings back input, signals
//     and the other nodes' part of each fence (relay.go, output.go, input.go).
//  4. When its tasks have exited, a node kills what they left behind, and sends Done with what they used.
//  5. The client gives the result to the first node, which frees the step's share and sends the leader the final record.
//
// Only the first node hears from the leader that the job has lost a node, and only it decides that the job has stalled. It tells each
// step's client on the stream of Reserve, and the client tells it there that the step writes output (activity.go) or has lost a node
// (resume.go).
//
// A job that has no script lasts as long as its client keeps a [Hold] on the first node.
//
// # Other clients
//
// None of these takes a step's number or a share of the job:
//
//   - sbcast sends a file, which a process of the job writes (files.go, package receiver).
//   - sattach reads a step's history, and may write to its tasks (attach.go, history.go). The step never waits for it.
//   - scontrol sends the job a message (notify.go), changes a step's time limit (time_limit.go) or lists processes (processes.go).
//   - srun --x11 and salloc --x11 keep a display on each node (display.go, display_connection.go).
//
// # Invariants
//
//   - A step starts at most once on a node. A repeated Reserve finds its reservation by its request id, and a repeated Run finds
//     its tasks by the step's number.
//   - Nothing is lost or repeated when an agent restarts. That breaks the streams but not the keeper, and the relay numbers its
//     messages and keeps each until the client has confirmed it.
//   - Memory is bounded. A slow client holds the tasks' output back, and a client that sends too much input is refused. All of
//     a keeper's jobs share its memory and its files, so each user's steps may hold only a share of those (shares.go). A step
//     that would begin past it is refused, and one that would grow past it is killed.
//   - Nothing outlives its client. A client that half-closes its stream, or has had none for a minute, has gone (client.go),
//     and its step or allocation ends.
//   - Nothing outlives its attempt. Steps are let in only between [Set.Open] and the attempt's end, and the keeper waits for
//     [Set.Kill] before it reports that end.
package step
