package bench

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func init() {
	maps.Copy(heavyUses, map[string]heavyUse{
		"OwnMemory":   {do: submitOwnMemory},
		"OwnShapes":   {do: submitOwnShapes},
		"LongExclude": {do: submitLongExcludeLists},
		"AskingWhy":   {do: askWhyInALoop},
	})
}

func submitOwnMemory(h *heavyUser) {
	h.submitWaiting(0, 100_000, func(n int, request *rpc.SubmitJobRequest) {
		ownTimeLimit(n, request)
		request.Spec.Resources.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: uint64(16_000 - n/10)}
	})
	h.everybodyLists("squeue", "--start")
}

func submitOwnShapes(h *heavyUser) {
	h.growQueue(func(n int, request *rpc.SubmitJobRequest) { request.Spec.Resources.MaxSwitches = uint32(n + 1) })
	h.everybodyLists("squeue")
}

func submitLongExcludeLists(h *heavyUser) {
	for n := range 200 {
		h.submitWaiting(n, 1, func(n int, request *rpc.SubmitJobRequest) {
			request.Spec.Resources.ExcludedNodes = "node[" + strings.Repeat("1,", 99_000+n) + "1]"
		})
	}
	h.everybodyLists("squeue")
}

// askWhyInALoop changes the state before each question, so that each needs a forecast of its own.
func askWhyInALoop(h *heavyUser) {
	job := &rpc.JobRef{Id: h.submitWaiting(0, 100_000, ownTimeLimit)}
	h.loop(16, func(n int64) error {
		ctx, resources := h.b.Context(), &rpc.Resources{TimeLimit: durationpb.New(time.Duration(n) * time.Minute)}
		switch n % 4 {
		case 0:
			return harness.ErrorOf(h.sdk.ExplainJob(ctx, &rpc.ExplainJobRequest{Job: job}))
		case 1:
			return harness.ErrorOf(h.sdk.ExplainNodes(ctx, new(rpc.ExplainNodesRequest)))
		case 2:
			spec := h.Request("true").Spec
			spec.Partitions, spec.Resources = []string{"full"}, resources
			return harness.ErrorOf(h.sdk.PreviewJob(ctx, &rpc.PreviewJobRequest{Spec: spec}))
		}
		return harness.ErrorOf(h.sdk.UpdateJob(ctx, &rpc.UpdateJobRequest{
			Job: job, Spec: &rpc.JobSpec{Comment: fmt.Sprint(n)}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"comment"}},
		}))
	})
}
