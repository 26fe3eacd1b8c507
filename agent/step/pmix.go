package step

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/step/pmix"
	"github.com/quorate/quorate/rpc/peer"
)

// lastWordsWait is how long a step's other tasks run on once one has failed in the middle of MPI. All may be about to
// fail, and the one that says why may not be the first.
const lastWordsWait = time.Second

// servePMIx gives the step a PMIx server, if it asks for one. With an error, the step has been aborted.
func (r *run) servePMIx(step *launch.Step) error {
	asked := r.spec.GetPmix()
	if asked == nil {
		return nil
	}
	// A lone task is right to run without PMIx where there is none. Several are not, so they get a server that aborts the step.
	optional := len(r.nodeOfRank) == 1 && !asked.GetRequired()
	var err error
	if optional || asked.GetRequired() {
		err = step.CheckPMIx(r.halted, asked.GetRequired())
	}
	if err == nil {
		r.pmix, err = pmix.Listen(r.describeForPMIx(step))
	}
	if err == nil || optional {
		return nil
	}
	r.failPMIx(err)
	r.kill()
	return err
}

func (r *run) describeForPMIx(step *launch.Step) pmix.Step {
	job := pmix.Job{
		Namespace: fmt.Sprintf("quorate.%s.%.32s", r.name(), r.spec.GetPmix().GetSecret()),
		Node:      r.node, NodeOfRank: r.nodeOfRank, AppOfRank: r.programs.AppOfRank, AsRoot: step.AsRoot(),
		Directory: fmt.Sprintf("/tmp/%s-%s-%.10s", pmix.Program, r.name(), rand.Text()),
	}
	for _, placement := range r.spec.GetLayout().GetNodes() {
		job.Nodes = append(job.Nodes, placement.GetNode())
	}
	described := pmix.Step{
		Job: job, UID: int(r.attempt.Plan.GetLaunch().GetOwner().GetUid()), Fence: r.exchangeFence, Abort: r.abort, Fail: r.failPMIx,
		RunHelper: func(ctx context.Context, files []*os.File) error { return step.RunPMIx(ctx, files, job.Directory) },
	}
	if len(job.Nodes) == 1 {
		described.Fence = func(_ context.Context, data []byte) ([]byte, error) { return data, nil }
	}
	return described
}

// failPMIx has the client kill the step on every node.
func (r *run) failPMIx(cause error) {
	r.notify(fmt.Sprintf("%s cannot serve PMIx: %v", r.attempt.Plan.GetNode(), cause))
	r.abort(int(r.placement().GetRanks()[0]), 1, "")
}

// abortIfAwaited aborts the step if a task has failed between MPI_Init and MPI_Finalize, since the others would wait for it forever.
func (r *run) abortIfAwaited(rank uint32, exit *peer.Exit) {
	failed := exit.GetCode() != 0 || exit.GetSignal() != 0
	interrupted := r.halted.Err() != nil && !r.endedByItself.Load()
	if !failed || interrupted || r.pmix == nil || len(r.nodeOfRank) == 1 || !r.pmix.Unfinished(int(rank)) {
		return
	}
	r.abortOnce.Do(func() {
		var over <-chan struct{}
		if len(r.spec.GetLayout().GetNodes()) == 1 {
			over = r.gone
		}
		select {
		case <-over:
		case <-time.After(lastWordsWait):
			r.notify(fmt.Sprintf("task %d has failed without finalizing MPI", rank))
			r.relay.post(&peer.RunResponse{Rank: rank, Abort: exit})
		}
	})
}
