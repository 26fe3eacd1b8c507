package bench

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

func init() {
	maps.Copy(heavyUses, map[string]heavyUse{
		"UnreadAnswers": {do: leaveAnswersUnread},
		"ListingLoop":   {do: listInALoop},
		"ManyWatchers":  {do: watchWhileHolding},
		"UnknownUsers":  {do: nameUnknownUsers},
	})
}

func leaveAnswersUnread(h *heavyUser) {
	request := h.Request("true #" + strings.Repeat("x", 4_000_000))
	request.Spec.Partitions, request.Spec.Stdout = []string{"full"}, []byte("/dev/null")
	job, err := h.sdk.SubmitJob(h.b.Context(), request)
	if err != nil {
		h.b.Fatal(err)
	}
	// That would be 4 GB.
	for range 1000 {
		stream, err := h.sdk.Connection().NewStream(h.b.Context(), new(grpc.StreamDesc), rpc.JobService_GetJobScript_FullMethodName)
		if err != nil {
			h.b.Fatal(err)
		}
		_ = stream.SendMsg(&rpc.GetJobScriptRequest{Job: &rpc.JobRef{Id: job.JobId}}) // It may have been refused.
	}
	<-time.After(loopTime)
	size, err := memoryMB(h.PID("login"), "VmHWM:")
	if h.b.ReportMetric(size, "login-peak-MB"); err != nil || size > 5*limits.UserBytes>>20 {
		h.b.Errorf("the login agent has held %.0f MB: %v", size, err)
	}
}

func listInALoop(h *heavyUser) {
	h.submitWaiting(0, 10_000, func(int, *rpc.SubmitJobRequest) {})
	h.loop(200, func(int64) error { return harness.ErrorOf(h.sdk.ListJobs(h.b.Context(), new(rpc.ListJobsRequest))) })
}

func nameUnknownUsers(h *heavyUser) {
	h.loop(2, func(n int64) error {
		filter := new(rpc.JobFilter)
		for i := range limits.Users {
			filter.Users = append(filter.Users, fmt.Sprintf("gone-%d-%d", n, i))
		}
		return harness.ErrorOf(h.sdk.ListHistory(h.b.Context(), &rpc.ListHistoryRequest{Filter: filter}))
	})
}

func watchWhileHolding(h *heavyUser) {
	const watchers, last = 256, 99_999
	array := h.sbatch("-p", "full", "-a", fmt.Sprint("0-", last), "--wrap", "true")
	h.run("scancel", fmt.Sprintf("%s_[0-%d:3]", array, last))

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(h.b.Context())
	defer cancel()
	for range watchers {
		watching.Go(func() {
			for ctx.Err() == nil { // A watcher that falls behind begins again.
				for event, err := range h.sdk.Events(ctx, &rpc.WatchRequest{JobIds: []uint64{1 << 40}}) {
					if err == nil {
						h.b.Errorf("a watch of no job has brought %v", event)
					}
				}
			}
		})
	}
	for began := time.Now(); time.Since(began) < loopTime; {
		h.run("scontrol", "hold", array)
		h.run("scontrol", "release", array)
	}
}
