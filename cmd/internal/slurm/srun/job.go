package srun

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc/peer"
)

// The functions here differ by whether srun has made its job, or runs a step in one that exists.

// timeLimit returns the step's own limit, or nil. In srun's own job, --time is the job's.
func (s *command) timeLimit() *durationpb.Duration {
	if limit := s.request.Spec.GetResources().GetTimeLimit(); s.jobID != 0 && limit.AsDuration() > 0 {
		return limit
	}
	return nil
}

// forwardDisplay gives the display to all of srun's own job, and otherwise to this step alone.
func (s *command) forwardDisplay(ctx context.Context, job allocation.Job, layout *peer.Layout) error {
	var step *uint32
	if s.jobID != 0 {
		step = new(layout.GetStep())
	}
	return s.display.Forward(ctx, job, step, s.signals)
}

// printMessages prints what scontrol notify sends to srun's own job.
func (s *command) printMessages(held *allocation.Held) {
	for response := range held.Responses {
		if message := response.GetMessage(); message != "" {
			s.Notef("%s", message)
			if s.pty {
				returnCarriage()
			}
		}
	}
}
