// Package resource has the one type in which Quorate counts resources. It is not for outside programs.
//
// A [Vector] is what a node has, what jobs hold on it, what is free on it at some time, what counts against a
// quota, or what a job is billed for. The state, the scheduler and the metrics all add and compare it with the
// methods here, so a new kind of resource needs no new arithmetic elsewhere.
//
// CPUs and memory have fields of their own, because the scheduler reads them millions of times in a pass. All other
// amounts are [Counts], each under a [Name]: the seats of a licence, a number of GPUs, a generic resource that a site
// declares, the shards of one GPU, or the CPUs of one socket. Only the scheduler counts sockets.
//
// GPUs are known in two ways. On one node it matters which ones are taken, so Vector.GPUs is a set of indexes. Over
// several nodes only their number matters, which is a count. [Vector.Counted] turns the first into the second, and
// must come before a sum over nodes.
package resource
