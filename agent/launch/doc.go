// Package launch starts the processes of a job on its node: the script, the tasks of its steps, and the prolog and the
// epilog. It runs in the keeper, and is not for outside programs.
//
// A keeper has one [Host], and a [Launcher] for each attempt. [Launcher.SetUp] does what the attempt's processes share: it
// looks up the owner's groups, takes CPUs, and makes the attempt's cgroup. [Launcher.PrepareScript] and
// [Launcher.PrepareStep] then make a cgroup within that, and [Script.Start] and [Step.Start] start one process in it.
//
// # The pipeline
//
// A script and a task differ only in how they fill in a process, the description of what to start. Both then go through
// Launcher.start, in pipeline.go:
//
//  1. Cgroup, pinning and limits. The process runs in its cgroup, on the CPUs and NUMA nodes that package placement has
//     given it (pinning.go), with its submitter's resource limits.
//  2. Variables and container. The variables of the job's dialect are laid over the inherited ones (package variables), then
//     those of its image, and those of the step's PMI server over all. Any other server for MPI libraries reaches its tasks
//     the same way, through [PMI].
//  3. Working directory and files. These are entered and opened with the owner's rights, on a thread of their own, so a
//     hung file system or a FIFO stalls only this launch. Package outdir makes the missing directories of output files.
//  4. Command. The program is looked up and checked, still with the owner's rights. One in a container is looked for
//     only when the process is inside.
//  5. Spawn. The process is made as the owner, in a new session (package proc). It goes by way of package starter, which
//     gives it its cgroup, its binding, its resource limits and the variable with its own id. Its task prologs then run inside it.
//
// The keeper syncs its record of an attempt before it calls this package. A script, a login shell and a prolog also wait for
// a live lease at the last moment before they are spawned.
//
// # Whose fault a failure is
//
// An [EndingError] says how an attempt ends. A failure that would happen on any node, such as an output file that the owner
// may not write, is a rejection and fails the job. A fault of the node counts as a failed launch, and the job is requeued.
// For the job's files, classify in errors.go lists the errors that are the node's fault, such as EIO and ESTALE, and every
// other is a rejection.
//
// A node cannot tell a job's wrong path from its own missing mount, so a rejection names the path, and the
// leader has other nodes look at it ([AnswerPathQuery]).
//
// # A private /tmp, and ssh sessions
//
// [Launcher.MakeTmpPrivate] gives the attempt a mount namespace, which the thread of each start enters before step 3.
// [Launcher.Adopt] takes in a process that sshd has started.
//
// # Containers
//
// A script or a step that wants a container opens it before its first process goes through the pipeline (container.go). That
// checks the paths, gets the image (container_image.go), and starts the container or joins the running one of the same name
// (container_holder.go). It runs on the attempt's or the step's own goroutine, so a slow registry holds up nothing else. Package
// container explains the parts.
//
// # Other programs
//
// Task epilogs (task_hooks.go) and the processes that label a task's files (label.go) go through the pipeline too, in the task's cgroup.
//
// The prolog, the epilog, the lookup of groups and the owner's login shell are not processes of the job. They get no cgroup,
// run under a time-out, and have their output captured; see capture.go.
package launch
