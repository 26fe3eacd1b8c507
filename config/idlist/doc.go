// Package idlist reads and writes lists of numbers such as 0-3,8, as the kernel has them for CPUs and NUMA nodes.
// It is not for outside programs.
package idlist
