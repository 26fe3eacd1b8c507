// Package notation reads and writes values as Slurm's commands do: times, job ids, array indexes,
// dependencies, signals, states and files of hosts. It is not for outside programs.
package notation
