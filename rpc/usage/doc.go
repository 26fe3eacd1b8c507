// Package usage builds, adds up and reads rpc.Usage, which says what the tasks of a step or a job's script have used. It is not
// for outside programs.
//
// A node makes one with [OfTask] for each task, and [Sum] joins those of tasks and of nodes alike. The result has the same small
// size however many tasks there were.
package usage
