// Package prolog runs the task prologs of a script or a task, inside the process that then becomes it. It is not for outside
// programs.
//
// It is this same binary under the name [Name], between two starters (package starter). The first has put the process in its
// cgroup and on its CPUs, and has made it the user. So a prolog is a child of the task, as in Slurm, and signals, limits and the
// accounts of usage treat it, and whatever it leaves running, as part of the task.
//
//  1. It takes the second starter's Spec from the parent's socket, and hangs up. For the parent the start is then over, so a
//     slow prolog holds up no other task.
//  2. It runs each prolog, and obeys the lines "export NAME=value", "unset NAME" and "print TEXT" of its output.
//  3. It leaves the Spec, with the changed variables, in a file that has the socket's descriptor, and execs the second
//     starter, or the program that takes that into a container.
//
// If a prolog fails, the process says so on its standard error, and exits with the prolog's status.
package prolog
