package cores

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// keptPlacement is how many bytes of its tasks' placements a step's record keeps.
const keptPlacement = 2 << 10

// SummarizePlacement returns the placement of a step that has these tasks, or nil if there are none.
func SummarizePlacement(tasks []*rpc.TaskPlacement) *rpc.StepPlacement {
	if len(tasks) == 0 {
		return nil
	}
	p := &rpc.StepPlacement{Tasks: slices.SortedFunc(slices.Values(tasks), func(a, b *rpc.TaskPlacement) int { return cmp.Compare(a.GetRank(), b.GetRank()) })}
	for _, task := range tasks {
		if task.GetSharesCore() {
			p.SharingCores++
		}
		if task.GetFarFromGpus() {
			p.FarFromGpus++
		}
	}
	return p
}

// KeptPlacement returns a placement with only as many tasks as a step's record keeps.
func KeptPlacement(p *rpc.StepPlacement) *rpc.StepPlacement {
	if p == nil {
		return nil
	}
	kept := &rpc.StepPlacement{SharingCores: p.SharingCores, FarFromGpus: p.FarFromGpus}
	for room := keptPlacement; len(kept.Tasks) < len(p.Tasks); {
		task := p.Tasks[len(kept.Tasks)]
		if room -= proto.Size(task) + 2; room < 0 {
			break
		}
		kept.Tasks = append(kept.Tasks, task)
	}
	return kept
}
