package scancel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// step is an operand of the form JOB.STEP.
type step struct {
	name   string
	job    *rpc.JobRef
	number uint32
}

// takeSteps notes the steps in a list, and returns the rest of it.
func (s *command) takeSteps(list string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(list, ","), func(name string) bool {
		id, digits, _ := strings.Cut(name, ".")
		job, jobErr := notation.ParseJob(id)
		number, numberErr := strconv.ParseUint(digits, 10, 32)
		if jobErr != nil || numberErr != nil {
			return false
		}
		s.steps = append(s.steps, step{name, job, uint32(number)})
		return true
	}), ",")
}

// signalSteps sends the signal straight to the nodes, because the controllers do not run steps.
func (s *command) signalSteps(ctx context.Context) error {
	status := 0
	for _, one := range s.steps {
		found, err := s.signalStep(ctx, one)
		refusal, fromNode := errors.AsType[*view.NodeError](err)
		words := "Invalid job id specified"
		switch {
		case fromNode && refusal.Status.Code() == codes.PermissionDenied:
			status, words = denied, "Access/permission denied"
		case fromNode && refusal.Status.Code() != codes.NotFound:
			status, words = max(status, 1), err.Error()
		case err != nil && !fromNode:
			return err
		case found || s.quiet || s.cancels() && !s.verbose:
			continue
		case !s.cancels():
			status = max(status, 1)
		}
		s.Notef("error: Kill job error on job step id %s: %s", one.name, words)
	}
	if status != 0 {
		return console.Exit(status)
	}
	return nil
}

func (s *command) signalStep(ctx context.Context, one step) (found bool, err error) {
	cluster, err := allocation.Connect(ctx, s.Console)
	if err != nil {
		return false, err
	}
	filter := proto.CloneOf(&s.filter)
	filter.Jobs = []*rpc.JobRef{one.job}
	request := &peer.SignalRequest{Step: one.number, Signal: cmp.Or(s.signal, uint32(unix.SIGKILL))}
	for job, err := range cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: filter}) {
		if err != nil {
			return found, err
		}
		if job.GetState() != rpc.JobState_JOB_STATE_RUNNING {
			continue
		}
		if !s.confirm("step_id="+one.name, view.NewJob(job, nil)) {
			found = true
			continue
		}
		s.announce("step " + one.name)
		_, answers, err := view.AskNodes(ctx, cluster, job, func(ctx context.Context, node peer.StepServiceClient) (bool, error) {
			reply, err := node.Signal(ctx, request)
			return reply.GetFound(), err
		})
		found = found || slices.Contains(answers, true)
		if err != nil {
			return found, err
		}
	}
	return found, nil
}
