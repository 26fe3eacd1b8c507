// Package cgroup confines attempts with control groups of either version, and reads what they used. It
// is not for outside programs.
//
// The agent calls [Probe] as it starts, to find where groups can be made. For each attempt, the keeper makes a [Group] there
// with the job's memory limit, CPUs and denied devices. The script and each step get a subgroup of that, which counts their
// usage and their kills for lack of memory apart. A process enters its subgroup before it runs its program.
//
// Groups are made only below the one that the agent was started in, and nothing above that is written
// to. Each controller is used where it works, whether or not the others do.
package cgroup
