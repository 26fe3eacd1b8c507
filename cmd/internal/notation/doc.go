// Package notation parses and formats the values that users write and read: times, job ids, array indexes,
// dependencies, GPUs, licences, signals, states and files of hosts. The forms are Slurm's, and every front end and the
// operator's commands use them. It is not for outside programs.
//
// Each parser takes text and returns a typed value, usually a message of package rpc. Its error quotes the text and
// says what was expected, but names no option, so the caller can put it into its own command's words.
//
// Nothing here reads the clock or opens a file. A time such as "tomorrow" is parsed into a [Moment], which is resolved
// against a given time and zone.
package notation
