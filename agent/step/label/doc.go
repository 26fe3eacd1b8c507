// Package label is the program that puts a task's rank before each line of a file on the task's node. It is not for outside
// programs.
//
// It is this same binary under the name [Name], and runs as the job's owner between the task's pipe and the file. The keeper does not
// do the work itself, since a file that it held open for writing could hang all its launches.
package label
