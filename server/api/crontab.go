package api

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/recurrence"
	"github.com/quorate/quorate/server/validate"
)

// GetCrontab implements rpc.JobServiceServer.
func (s *Server) GetCrontab(ctx context.Context, request *rpc.GetCrontabRequest) (*rpc.GetCrontabResponse, error) {
	user, err := s.crontabUser(ctx, request.User)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	tab := view.Crontab(user.Uid)
	response := &rpc.GetCrontabResponse{Text: tab.GetText(), Revision: tab.GetRevision()}
	for _, entry := range tab.GetEntries() {
		status := &rpc.CronStatus{Line: entry.Entry.Line(), JobId: entry.JobId}
		if entry.JobId == 0 {
			status.Refusal = cmp.Or(checkScrontab(view), entry.Refusal)
		}
		response.Entries = append(response.Entries, status)
	}
	return response, nil
}

// crontabUser returns the uid and the name of the user whose table a call is about, if the caller may read it. A uid in
// digits need not be known, so that the table of a user who is gone can be removed.
func (s *Server) crontabUser(ctx context.Context, name string) (*rpc.User, error) {
	c := callOf(ctx)
	if err := c.needJobRights(); err != nil {
		return nil, err
	}
	if name == "" || name == c.user.Name || name == strconv.FormatUint(uint64(c.user.Uid), 10) {
		return c.user, nil
	}
	if err := c.needAdmin(); err != nil {
		return nil, err
	}
	if uid, err := strconv.ParseUint(name, 10, 32); err == nil {
		return &rpc.User{Uid: uint32(uid), Name: name}, nil
	}
	account, err := s.findUser(ctx, "user", name)
	if err != nil {
		return nil, err
	}
	return &rpc.User{Uid: account.UID, Name: account.Name}, nil
}

// SetCrontab implements rpc.JobServiceServer.
func (s *Server) SetCrontab(ctx context.Context, request *rpc.SetCrontabRequest) (*rpc.SetCrontabResponse, error) {
	c := callOf(ctx)
	user, err := s.crontabUser(ctx, request.User)
	if err != nil {
		return nil, err
	}
	if c.earlierAnswer(request.RequestId) != nil {
		return new(rpc.SetCrontabResponse), nil
	}
	if failure := checkCrontab(request); failure != nil {
		return nil, failure.Err()
	}
	cmd := &fsm.SetCrontab{Owner: user, Text: request.Text, Entries: request.Entries, Revision: request.Revision}
	if len(request.Text) > 0 {
		err = s.prepareCrontab(ctx, cmd)
	} else if user.Uid == c.user.Uid && !c.view().AtVersion1() && c.view().Crontab(user.Uid) == nil {
		err = c.view().CheckStorageOf(c.actor()).Err() // All that it would store is its answer.
	}
	if err != nil {
		return nil, err
	}
	_, err = c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_SetCrontab{SetCrontab: cmd}})
	return new(rpc.SetCrontabResponse), err
}

// prepareCrontab completes the command for a new table, and admits the first run of each entry.
func (s *Server) prepareCrontab(ctx context.Context, cmd *fsm.SetCrontab) error {
	c, now := callOf(ctx), time.Now()
	view := c.view()
	if cmd.Owner.Uid != c.user.Uid && !c.hostOwner {
		return notPermitted.Refuse("user", "only root may replace another user's crontab").Err()
	}
	if failure := checkScrontab(view); failure != nil {
		return failure.Err()
	}
	// Apply checks the quota too, but by then the table would be in the log.
	if failure := view.CheckStorageOf(c.actor()); failure != nil {
		return failure.Err()
	}
	owner, err := s.cronOwner(ctx, view, cmd.Owner.Uid)
	if err != nil {
		return unresolved(cmd.Owner.Uid, err)
	}
	cmd.Owner, cmd.Zone, cmd.Host = owner, recurrence.Zone(now), c.host()
	tab := &fsm.Crontab{Zone: cmd.Zone, Host: cmd.Host}
	for _, entry := range cmd.Entries {
		run, failure := s.admitCronRun(view, owner, tab, entry, now)
		if failure != nil {
			return entry.Blame(failure).Err()
		}
		cmd.Runs = append(cmd.Runs, run)
	}
	return nil
}

// checkScrontab says why the cluster takes no recurring jobs, if so.
func checkScrontab(view *fsm.State) *rpc.Failure {
	if view.AtVersion1() {
		return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("", "scrontab needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run")
	}
	return view.CheckScrontabAllowed()
}

func checkCrontab(request *rpc.SetCrontabRequest) *rpc.Failure {
	switch {
	case len(request.Text) > limits.CrontabText:
		return validate.TooLarge("text", "the crontab", limits.CrontabText)
	case len(request.Entries) > limits.CronEntries:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("entries", "a crontab may have at most %d entries", limits.CronEntries)
	case proto.Size(request) > limits.Crontab:
		return validate.TooLarge("entries", "the crontab with its jobs", limits.Crontab)
	}
	var last, lines uint32
	for range bytes.Lines(request.Text) {
		lines++
	}
	for i, entry := range request.Entries {
		if len(entry.Lines) == 0 {
			return invalid.Refuse("entries", "entry %d has no line", i+1)
		}
		for _, line := range entry.Lines {
			if line <= last || line > lines {
				return invalid.Refuse("entries", "the lines of entry %d are out of order, or beyond the text", i+1)
			}
			last = line
		}
		if failure := checkCronEntry(entry); failure != nil {
			return entry.Blame(failure)
		}
	}
	return nil
}

// checkCronEntry refuses what makes no sense for a job that recurs. Admission checks the rest.
func checkCronEntry(entry *rpc.CronEntry) *rpc.Failure {
	namesJob := func(d *rpc.Dependency) bool { return d.Kind != rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON }
	switch spec := entry.Spec; {
	case spec.GetAllocation():
		return invalid.Refuse("spec.allocation", "a crontab entry needs a script")
	case spec.GetArray() != nil:
		return invalid.Refuse("spec.array", "a crontab entry cannot be an array; its command can submit one")
	case spec.GetBeginTime() != nil:
		return invalid.Refuse("spec.begin_time", "a crontab entry begins when its schedule says, and takes no begin time")
	case spec.GetResources().GetDeadline() != nil:
		return invalid.Refuse("spec.resources.deadline", "a crontab entry takes no deadline, since its later runs would miss that")
	case slices.ContainsFunc(spec.GetDependencies().GetConditions(), namesJob):
		return rpc.Problem_PROBLEM_INVALID_DEPENDENCY.Refuse("spec.dependencies", "the only dependency that a crontab entry takes is singleton")
	}
	_, badEnvironment := packEnvironment(entry.Environment)
	return cmp.Or(validate.Label("schedule", entry.Schedule), checkScript(entry.Script, entry.Spec), badEnvironment)
}
