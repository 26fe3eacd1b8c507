package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/admission"
	"github.com/quorate/quorate/server/members"
)

// A preview lists so many reasons, and so many jobs for each.
const mostStrandedReasons, mostStrandedJobs = 100, 1000

// PreviewConfig implements rpc.ClusterServiceServer. It applies the document to a private fork of the state.
func (s *Server) PreviewConfig(ctx context.Context, request *rpc.PreviewConfigRequest) (*rpc.PreviewConfigResponse, error) {
	c := callOf(ctx)
	if err := c.needAdmin(); err != nil {
		return nil, err
	}
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	parsed, failure := parseDocument(view, request.Document)
	if failure != nil {
		return nil, failure.Err()
	}
	now, trial := time.Now().UnixNano(), view.Fork()
	cmd := &fsm.Command{Time: now, Op: &fsm.Command_SetConfig{SetConfig: &fsm.SetConfig{Config: parsed}}}
	if _, err := view.Encode(cmd); err != nil { // It refuses keys that the cluster's version lacks.
		return nil, err
	}
	if result, _ := trial.Apply(view.Index()+1, 0, cmd); result.Failure != nil {
		return nil, result.Failure.Err()
	}
	response := &rpc.PreviewConfigResponse{MissingPrograms: s.missingPrograms(ctx, parsed)}
	return response, s.listStranded(ctx, trial, admission.NewChange(view, trial, now), response)
}

func (s *Server) listStranded(ctx context.Context, trial *fsm.State, change *admission.Change, into *rpc.PreviewConfigResponse) error {
	owners, byVerdict := map[*rpc.User]*rpc.User{}, map[admission.Stranding]*rpc.StrandedJobs{}
	for match := range trial.Select(&rpc.JobFilter{States: []rpc.JobState{rpc.JobState_JOB_STATE_PENDING}}, 0) {
		if ctx.Err() != nil {
			return callOf(ctx).term.Interrupted(ctx)
		}
		job := match.Job
		if owners[job.Owner] == nil {
			owners[job.Owner] = job.Owner
			if current, err := s.resolveOwner(ctx, trial, job.Owner.Uid, job.Owner.Group.GetGid()); err == nil {
				owners[job.Owner] = withNameOf(job.Owner, current)
			}
		}
		verdict := change.Strands(job, owners[job.Owner])
		if verdict.Reason == "" {
			continue
		}
		into.StrandedCount += uint64(job.TaskCount())
		if byVerdict[verdict] == nil && len(byVerdict) < mostStrandedReasons {
			byVerdict[verdict] = &rpc.StrandedJobs{Reason: verdict.Reason, WouldStart: verdict.WouldStart}
			into.Stranded = append(into.Stranded, byVerdict[verdict])
		}
		if group := byVerdict[verdict]; group != nil {
			addStranded(group, job)
		}
	}
	return nil
}

func addStranded(group *rpc.StrandedJobs, job *fsm.Job) {
	group.Count += uint64(job.TaskCount())
	switch id := cmp.Or(job.ArrayId, job.Id); {
	case job.ArrayId != 0 && slices.Contains(group.JobIds, id):
	case len(group.JobIds) < mostStrandedJobs:
		group.JobIds = append(group.JobIds, id)
	default:
		group.Unlisted++
	}
}

// missingPrograms looks on every controller, since any may come to lead.
func (s *Server) missingPrograms(ctx context.Context, config *rpc.Config) (missing []*rpc.MissingProgram) {
	var keys, paths []string
	for _, program := range [][2]string{
		{"mail_program", config.MailProgram},
		{"fence_program", config.FenceProgram},
		{"controller_prolog", config.ControllerProlog},
		{"controller_epilog", config.ControllerEpilog},
		{"power.suspend_program", config.Power.GetSuspendProgram()},
		{"power.resume_program", config.Power.GetResumeProgram()},
		{"power.resume_fail_program", config.Power.GetResumeFailProgram()},
	} {
		if program[1] != "" {
			keys, paths = append(keys, program[0]), append(paths, program[1])
		}
	}
	if len(paths) == 0 {
		return nil
	}
	answers := s.group.CheckPrograms(ctx, paths)
	for i, key := range keys {
		for _, answer := range answers {
			if problem := answer.Problems[i]; problem != "" {
				missing = append(missing, &rpc.MissingProgram{Key: key, Path: paths[i], Controller: answer.Controller, Problem: problem})
			}
		}
	}
	return missing
}

// CheckPrograms implements peer.ControllerServiceServer.
func (s *Server) CheckPrograms(ctx context.Context, request *peer.CheckProgramsRequest) (*peer.CheckProgramsResponse, error) {
	if err := needController(ctx); err != nil {
		return nil, err
	}
	return &peer.CheckProgramsResponse{Problems: members.CheckOwnPrograms(request.Paths)}, nil
}
