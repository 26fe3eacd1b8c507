package step

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc/peer"
)

// ListProcesses has a job from its order until its epilog has ended.
func (s service) ListProcesses(ctx context.Context, request *peer.ListProcessesRequest) (*peer.ListProcessesResponse, error) {
	caller, err := callerOf(ctx)
	if err != nil {
		return nil, err
	}
	s.server.mu.Lock()
	sets := slices.Collect(maps.Values(s.server.sets))
	s.server.mu.Unlock()
	response := new(peer.ListProcessesResponse)
	for _, set := range sets {
		if !isClosed(set.hold.closed) && set.permit(caller, ownerOrAnyRoot) == nil {
			response.Jobs = append(response.Jobs, set.processes(!request.GetOmitProcesses()))
		}
	}
	return response, nil
}

func (s *Set) processes(scan bool) *peer.JobProcesses {
	job := &peer.JobProcesses{JobId: s.attempt.Key.Job}
	if end := s.attempt.EndTime(); !end.IsZero() {
		job.EndTime = timestamppb.New(end)
	}
	add := func(step *uint32, tasks []*task) {
		listed := &peer.StepProcesses{Step: step}
		if scan {
			listed.Processes = processesOf(tasks)
		}
		job.Steps = append(job.Steps, listed)
	}
	if script := s.attempt.Script(); script != nil {
		add(nil, []*task{{tree: script.Tree}})
	}
	for _, r := range s.live() {
		r.mu.Lock()
		tasks := slices.Clone(r.tasks)
		r.mu.Unlock()
		add(new(r.number()), tasks)
	}
	return job
}

// processesOf lists the tasks that live, and then their other processes.
func processesOf(tasks []*task) (listed []*peer.JobProcess) {
	var trees proc.Trees
	for _, t := range tasks {
		if t.tree != nil {
			trees = append(trees, t.tree)
		}
	}
	others := slices.Concat(trees.PIDs()...)
	for local, t := range tasks {
		if t.tree == nil || isClosed(t.tree.Exited()) {
			continue
		}
		listed = append(listed, &peer.JobProcess{Pid: uint32(t.tree.PID()), Rank: new(t.rank), LocalRank: uint32(local)})
		others = slices.DeleteFunc(others, func(pid int) bool { return pid == t.tree.PID() })
	}
	for _, pid := range others {
		listed = append(listed, &peer.JobProcess{Pid: uint32(pid)})
	}
	return listed
}
