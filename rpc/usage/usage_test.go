package usage

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func task(rank, node uint32, memory uint64) *rpc.Usage {
	return OfTask(rank, node, map[rpc.Metric]uint64{rpc.Metric_METRIC_CPU_TIME: 5, rpc.Metric_METRIC_MEMORY: memory})
}

func TestSumNamesTheExtremeTasksInAnyOrder(t *testing.T) {
	first, second := Sum(task(0, 0, 30), task(2, 0, 10)), Sum(task(3, 1, 10), task(1, 1, 70))
	first.PeakMemoryBytes, second.PeakMemoryBytes = 40, 80
	for _, sum := range []*rpc.Usage{Sum(first, second), Sum(second, nil, first)} {
		got, _ := Of(sum, rpc.Metric_METRIC_MEMORY)
		want := &rpc.Extremes{Max: 70, MaxTask: 1, MaxNode: 1, Min: 10, MinTask: 2}
		if !proto.Equal(got.Extremes, want) || got.Total != 120 || got.Mean != 30 || sum.PeakMemoryBytes != 80 || sum.TotalMemoryBytes != 120 {
			t.Errorf("got %v", sum)
		}
		if _, measured := Of(sum, rpc.Metric_METRIC_GPU_USE); measured {
			t.Error("GPUs were measured")
		}
	}
}

func TestALoneTaskKeepsItsPlace(t *testing.T) {
	if got, _ := Of(Sum(task(3, 1, 10)), rpc.Metric_METRIC_MEMORY); got.GetMaxTask() != 3 || got.GetMinNode() != 1 {
		t.Errorf("got %v", got)
	}
	script := Sum(task(0, 0, 10))
	if got, _ := Of(script, rpc.Metric_METRIC_MEMORY); script.Extremes != nil || got.GetMax() != 10 || got.GetMin() != 10 {
		t.Errorf("got %v", script)
	}
}

// The usage of a step comes from its client, which is a user's program.
func TestSumIsBounded(t *testing.T) {
	sum := Sum(&rpc.Usage{Tasks: 2, Totals: make([]uint64, 1000), Extremes: make([]*rpc.Extremes, 3)})
	if len(sum.Totals) != metrics || len(sum.Extremes) != metrics {
		t.Errorf("got %v", sum)
	}
}
