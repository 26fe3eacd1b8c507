// Package proc starts processes as other users, and finds and ends everything that they start in turn. It needs Linux 4.18,
// and uses cgroups where it is given them. It is not for outside programs.
//
// A [Reaper] starts a [Command] as the root of a [Tree]. Each start has an OS thread of its own, which takes on the user's
// [Identity] to open files, forks the root, and waits for it. So a hung file system holds up one thread and no other start.
// A root that needs a cgroup, CPUs, a NUMA policy or resource limits gets them from package starter, which
// also takes it into a [Container].
//
// A descendant may leave its parent and its session, as a daemon does. The Reaper is a subreaper, so such orphans become its
// children. It tells which tree an orphan belongs to by its session, by a marker in its environment, or by its cgroup. If the
// Reaper's process dies, [KillDescendants] and [KillMarked] let another process kill what it left.
//
// A process is signalled only while it is an unreaped child, or just after its start time has been checked. From Linux 5.4 on, the
// signal then goes through a descriptor, so a reused id is never hit. Before that, the host would have to go through all its ids
// between two system calls. All of /proc is read only while some process has been orphaned, or in order to signal a whole tree.
//
// A tree's [Usage] comes from samples of its processes, which never hold up its end, and from the kernel's figures for its root
// once that has exited (usage.go).
package proc
