package rpc

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
)

// keptPlacement is how many bytes of its tasks' placements a step's record keeps.
const keptPlacement = 2 << 10

// SummarizePlacement returns the placement of a step that has these tasks, or nil if there are none.
func SummarizePlacement(tasks []*TaskPlacement) *StepPlacement {
	if len(tasks) == 0 {
		return nil
	}
	p := &StepPlacement{Tasks: slices.SortedFunc(slices.Values(tasks), func(a, b *TaskPlacement) int { return cmp.Compare(a.GetRank(), b.GetRank()) })}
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

// Kept returns the placement with only as many tasks as a step's record keeps.
func (p *StepPlacement) Kept() *StepPlacement {
	if p == nil {
		return nil
	}
	kept := &StepPlacement{SharingCores: p.SharingCores, FarFromGpus: p.FarFromGpus}
	for room := keptPlacement; len(kept.Tasks) < len(p.Tasks); {
		task := p.Tasks[len(kept.Tasks)]
		if room -= proto.Size(task) + 2; room < 0 {
			break
		}
		kept.Tasks = append(kept.Tasks, task)
	}
	return kept
}
