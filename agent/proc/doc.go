// Package proc starts processes as other users, and finds and ends everything that they start in turn. It needs Linux 5.6,
// and uses cgroups where it is given them. It is not for outside programs.
//
// A [Reaper] starts a [Command] as the root of a [Tree]. Each start has an OS thread of its own, which takes on the user's
// [Identity] to open files, forks the root, and waits for it. So a hung file system holds up one thread and no other start.
//
// A descendant may leave its parent and its session, as a daemon does. The Reaper is a subreaper, so such orphans become its
// children. It tells which tree an orphan belongs to by its session, by a marker in its environment, or by its cgroup. If the
// Reaper's process dies, [KillDescendants] and [KillMarked] let another process kill what it left.
//
// A process is signalled only through a descriptor whose start time has been checked, or while it is an unreaped child, so a
// reused id is never hit. /proc is read only while some process has been orphaned, or in order to signal a whole tree.
package proc
