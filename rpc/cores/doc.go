// Package cores has the arithmetic of tasks on cores. It is not for outside programs.
//
// The scheduler works out how many cores a job needs, and the node later lays the job's tasks on those cores. Both
// ask a [Packing], so the tasks always fit. Where they went comes back as an rpc.StepPlacement, which [SummarizePlacement] makes.
package cores
