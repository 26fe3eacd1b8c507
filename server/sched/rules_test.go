package sched

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

// TestNoRejectedSizeRunsAndEveryAdmittedJobDoes puts random jobs through small random clusters that have a
// rule on size, and perhaps another on the least number of nodes.
func TestNoRejectedSizeRunsAndEveryAdmittedJobDoes(t *testing.T) {
	testseed.Rapid(t)
	measures := map[string]func(*rpc.Totals) uint32{
		"nodes": (*rpc.Totals).GetNodes, "cpus": (*rpc.Totals).GetCpus, "gpus": (*rpc.Totals).GetGpus,
		"memory_mb / 2000": func(size *rpc.Totals) uint32 { return uint32(size.MemoryMb+1999) / 2000 },
	}
	started, rejected := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		r := newTrial(t, nil, rapid.Bool().Draw(t, "blocks"))
		name, most := oneOf(t, "measure", "nodes", "cpus", "gpus", "memory_mb / 2000"), oneOf[uint32](t, "most", 1, 2, 4)
		config := proto.CloneOf(r.state.Config())
		config.SubmitRules = []*rpc.SubmitRule{{When: fmt.Sprint(name, " > ", most), Reject: "too large"}}
		fewest := oneOf[uint32](t, "fewest", 1, 1, 2, 3)
		if fewest > 1 {
			config.SubmitRules = append(config.SubmitRules, &rpc.SubmitRule{When: fmt.Sprint("nodes < ", fewest), Reject: "too small"})
		}
		r.apply(&fsm.Command{Op: &fsm.Command_SetConfig{SetConfig: &fsm.SetConfig{Config: config}}})
		for range 15 {
			spec := &rpc.JobSpec{Resources: r.drawResources(), Partitions: oneOf(t, "partitions", []string{"a"}, []string{"b", "a"})}
			if spec.Resources.MinNodes > 0 && r.rarely("range") {
				spec.Resources.MaxNodes = spec.Resources.MinNodes + 3
			}
			if _, failure := r.submit("alice", spec, false); failure.GetMessage() == "too large" {
				rejected++
			}
		}
		for r.settle(); len(r.running()) > 0; r.settle() {
			job := oneOf(t, "ends", r.running()...).Job
			if size := SizeOf(job.LastAttempt().Allocations); measures[name](size) > most || size.Nodes < fewest {
				t.Fatalf("job %d runs with {%v}", job.Id, size)
			}
			r.end(job, peer.Ending_ENDING_EXITED)
			started++
		}
		for _, job := range r.pending() {
			t.Fatalf("job %d waits in an empty cluster: {%v}", job.Id, job.Spec())
		}
	})
	if started == 0 || rejected == 0 {
		t.Errorf("%d jobs started, and %d were rejected", started, rejected)
	}
}
