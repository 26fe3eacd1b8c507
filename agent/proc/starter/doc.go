// Package starter does what must happen to a new process between its fork and its exec, where Go can run nothing. It is not
// for outside programs.
//
// A starter is this same binary, run under the name [Name] with a fixed environment and as its parent's user. It reads a [Spec]
// from a socket, and then, in this order, enters its cgroups, takes its CPUs and its NUMA policy, becomes its user, sets its
// resource limits, and replaces itself with the program. So all of these hold from the program's first instruction, and none
// touches the parent. The CPUs come after the cgroups because entering a cpuset resets a process's affinity.
//
// For a process in a container there are two starters, with a program between them that enters the container. The first stops
// once it is the user. The second picks the working directory, sets the limits, and looks for the program.
//
// A process that has task prologs also has two starters, and package prolog runs between them.
//
// Every call that it makes is in Linux 4.18, whichever version of cgroups the host has.
//
// The starter runs while packages are being initialized, so a program needs only to import this one. Go initializes a package
// soon after those that it imports. Importing no more than os and strconv therefore spares each start the initialization of
// nearly all others, which takes four times as long as the rest.
package starter
