// Package cgroup confines attempts with control groups of either version, and reads what they used. It
// is not for outside programs.
//
// Groups are made only below the one that the agent was started in, and nothing above that is written
// to. Each controller is used where it works, whether or not the others do.
package cgroup
