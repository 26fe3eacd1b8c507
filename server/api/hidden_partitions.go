package api

import (
	"slices"

	"github.com/quorate/quorate/fsm"
)

// hiddenPartitions are the partitions whose jobs a listing leaves out. That keeps it short, and is no secrecy: a
// caller need only not ask for it.
type hiddenPartitions map[string]bool

func (c *call) hiddenPartitions(view *fsm.State) hiddenPartitions {
	hidden := hiddenPartitions{}
	for _, partition := range view.Config().GetPartitions() {
		if partition.Hidden && !c.rights.Operator() {
			hidden[partition.Name] = true
		}
	}
	return hidden
}

// hide reports whether all of a job's partitions are among them.
func (h hiddenPartitions) hide(job *fsm.Job) bool {
	return len(h) > 0 && !slices.ContainsFunc(job.Partitions(), func(name string) bool { return !h[name] })
}
