package scontrol

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc/peer"
)

// The commands here go to a running job's nodes, since the controllers take no part in its steps.

func (s *command) notify(ctx context.Context, args []string) error {
	if len(args) < 2 {
		return console.Exit(1, "too few arguments for keyword:notify")
	}
	target, err := allocation.ParseTarget(args[0])
	if err != nil {
		return err
	}
	if target.Step != nil {
		return errors.New("a message goes to a whole job, and not to one of its steps")
	}
	job, err := target.Find(ctx, s.Console)
	if err == nil {
		request := &peer.NotifyRequest{Message: console.Printable(strings.Join(args[1:], " "))}
		_, err = job.Steps.Notify(peer.ToNode(ctx, job.First, job.ID), request)
		err = allocation.Refusal(job.First.Name, err)
	}
	return s.CallFailed("job notify failure: ", err)
}

func (s *command) updateStep(ctx context.Context, args []string) error {
	settings, err := parseSettings(args, []string{"StepId", "TimeLimit"})
	if err != nil {
		return err
	}
	var target allocation.Target
	var request *peer.LimitStepRequest
	for _, setting := range settings {
		if setting.key == "StepId" {
			target, err = allocation.ParseTarget(setting.value)
		} else {
			request, err = limitRequest(setting)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", setting.key, err)
		}
	}
	if request == nil {
		return console.Exit(1, "No changes specified")
	}
	job, err := target.Find(ctx, s.Console)
	if err != nil {
		return err
	}
	// This call is not repeated, since the first may have added its time already.
	request.Step = target.Step
	changed, err := job.Steps.LimitStep(peer.ToNode(ctx, job.First, job.ID), request)
	if err != nil {
		return allocation.Refusal(job.First.Name, err)
	}
	for _, step := range changed.GetSteps() {
		enforce := &peer.LimitStepRequest{Step: new(step.GetStep()), TimeLimit: step.GetTimeLimit(), Enforce: true}
		err := job.OnEach(ctx, step.GetNodes(), func(ctx context.Context, _ string) error {
			_, err := job.Steps.LimitStep(ctx, enforce)
			return err
		})
		if err != nil {
			s.Notef("error: some nodes of step %d.%d may still have its old limit", job.ID, step.GetStep())
			return err
		}
	}
	return nil
}

func limitRequest(limit setting) (*peer.LimitStepRequest, error) {
	sign, amount := signOf(limit)
	length, err := notation.ParseLimit(amount)
	if sign == '-' {
		length = -length
	}
	return &peer.LimitStepRequest{TimeLimit: durationpb.New(length), Relative: sign != 0}, err
}
