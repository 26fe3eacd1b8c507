// Package proc starts processes as other users, and finds and ends everything that they start in
// turn. It needs Linux 5.6, and uses cgroups where it is given them. It is not for outside programs.
//
// A process is signalled only through a descriptor whose start time has been checked, or while it is
// an unreaped child, so a reused id is never hit. /proc is read only while some process has been
// orphaned, or in order to signal a whole family.
package proc
