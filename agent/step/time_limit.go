package step

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

func (s service) LimitStep(ctx context.Context, request *peer.LimitStepRequest) (*peer.LimitStepResponse, error) {
	set, err := s.authorizeOpen(ctx, ownerOrRoot)
	switch {
	case err != nil:
		return nil, err
	case request.GetEnforce():
		return new(peer.LimitStepResponse), set.enforceLimit(request.GetStep(), request.GetTimeLimit().AsDuration())
	case !set.attempt.Plan.OnFirstNode():
		return nil, errNotFirst
	}
	steps, err := set.reservations.limit(request)
	return &peer.LimitStepResponse{Steps: steps}, err
}

// recordedLimit returns a client's time limit as a record has it.
func recordedLimit(limit time.Duration) *durationpb.Duration {
	if limit <= 0 {
		return nil
	}
	return durationpb.New(min(limit, limits.Duration))
}

// limit works out the new limits of some steps, and publishes their records. It changes all of them or none.
func (rs *reservations) limit(request *peer.LimitStepRequest) ([]*peer.StepLimit, error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	found, err := rs.running(request.Step)
	if err != nil {
		return nil, err
	}
	if rs.limitChanges+len(found) > limits.Steps {
		return nil, status.Errorf(codes.ResourceExhausted, "the time limits of a job's steps may be changed %d times in all", limits.Steps)
	}
	changes := make([]*peer.StepLimit, len(found))
	for i, r := range found {
		limit, err := r.changedLimit(request)
		if err != nil {
			return nil, err
		}
		changes[i] = &peer.StepLimit{Step: r.layout.GetStep(), TimeLimit: recordedLimit(limit)}
		for _, node := range rs.withoutLost(r.layout.GetNodes()) {
			changes[i].Nodes = append(changes[i].Nodes, &peer.Placement{Node: node.GetNode(), Address: node.GetAddress()})
		}
	}
	rs.limitChanges += len(found)
	for i, r := range found {
		r.timeLimit = changes[i].GetTimeLimit()
		if r.record != nil {
			r.record = proto.CloneOf(r.record)
			r.record.TimeLimit = r.timeLimit
			rs.set.attempt.Publish(r.record)
		}
	}
	return changes, nil
}

// changedLimit returns the limit that a request gives a step, or zero for none.
func (r *reservation) changedLimit(request *peer.LimitStepRequest) (time.Duration, error) {
	asked, now := min(request.GetTimeLimit().AsDuration(), limits.Duration), r.timeLimit.AsDuration()
	switch {
	case !request.GetRelative():
		return asked, nil
	case now == 0:
		return 0, status.Errorf(codes.FailedPrecondition, "step %d has no time limit to add to or take from", r.layout.GetStep())
	case now+asked <= 0:
		return 0, status.Errorf(codes.FailedPrecondition, "step %d would have no time left of its %s", r.layout.GetStep(), units.FormatDuration(now))
	}
	return now + asked, nil
}

// enforceLimit gives a step on this node a new limit, or none for zero. One that has yet to begin here gets it then.
func (s *Set) enforceLimit(step uint32, limit time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runs[step]
	if r == nil && s.begun.has(step) {
		return nil
	}
	if len(s.timeLimits) >= limits.OpenSteps {
		return status.Errorf(codes.ResourceExhausted, "%d steps have new time limits here, which is the limit", limits.OpenSteps)
	}
	s.timeLimits[step] = limit
	if r != nil {
		select {
		case r.limitChanged <- struct{}{}:
		default:
		}
	}
	return nil
}

// timeLimit returns how long the step may run in all.
func (r *run) timeLimit() time.Duration {
	r.set.mu.Lock()
	defer r.set.mu.Unlock()
	limit, changed := r.set.timeLimits[r.number()]
	if !changed {
		limit = r.spec.GetTimeLimit().AsDuration()
	}
	if limit <= 0 {
		return math.MaxInt64
	}
	return limit
}

// endAtLimit ends the step once it has run from now for its time limit, unless stop is called first.
func (r *run) endAtLimit() (stop func()) {
	begun, stopped := time.Now(), make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(r.timeLimit() - time.Since(begun)):
				if !isClosed(stopped) {
					r.terminate(rpc.JobState_JOB_STATE_TIMEOUT)
				}
				return
			case <-r.limitChanged:
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}
