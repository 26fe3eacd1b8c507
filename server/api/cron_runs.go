package api

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/admission"
	"github.com/quorate/quorate/server/cron"
	"github.com/quorate/quorate/server/replica"
)

// crontabsAtOnce is how many users' runs are queued side by side, so that they share commits and waits for the name service.
const crontabsAtOnce = 32

// QueueCronRuns gives each crontab entry that needs one its next run, or records why it cannot have that.
func (s *Server) QueueCronRuns(ctx context.Context, term *replica.Term, view *fsm.State) error {
	now := time.Now()
	tables, ctx := errgroup.WithContext(ctx)
	tables.SetLimit(crontabsAtOnce)
	for tab := range view.CrontabsToQueue(now.UnixNano()) {
		tables.Go(func() error {
			runs := s.nextCronRuns(ctx, view, tab, now)
			// It is void if the table has changed meanwhile, and then the next call sees the new one.
			_, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_QueueCronRuns{QueueCronRuns: runs}})
			return err
		})
	}
	return tables.Wait()
}

func (s *Server) nextCronRuns(ctx context.Context, view *fsm.State, tab *fsm.Crontab, now time.Time) *fsm.QueueCronRuns {
	cmd := &fsm.QueueCronRuns{Owner: &rpc.User{Uid: tab.Uid}, Revision: tab.Revision}
	owner, err := s.cronOwner(ctx, view, tab.Uid)
	if err == nil {
		err = checkSameUser(tab, owner)
	}
	if err == nil {
		cmd.Owner = owner
	}
	for place, entry := range tab.Entries {
		if !entry.NeedsRun(now.UnixNano()) {
			continue
		}
		run := &fsm.CronRun{Entry: uint32(place)}
		if err != nil {
			run.Refusal = rpc.Problem_PROBLEM_UNKNOWN_USER.Refuse("", "cannot admit a job of uid %d: %v", tab.Uid, err)
		} else {
			// The last run may have been skipped, or queued by a leader whose clock was ahead.
			run.Spec, run.Refusal = s.admitCronRun(view, owner, tab, entry.Entry, time.Unix(0, max(now.UnixNano(), entry.Due)))
		}
		if run.Refusal != nil && entry.Refusal == nil {
			s.log.Warn("the next run of a crontab entry is refused", "uid", tab.Uid, "line", entry.Entry.Line(), "cause", run.Refusal.Message)
		}
		cmd.Runs = append(cmd.Runs, run)
	}
	return cmd
}

// checkSameUser keeps a table that somebody has left behind from running as the next user with their uid.
func checkSameUser(tab *fsm.Crontab, owner *rpc.User) error {
	if owner.Name != tab.UserName {
		return fmt.Errorf("it is now %s, and the table was set for %s; set it again, or remove it", owner.Name, tab.UserName)
	}
	return nil
}

// cronOwner returns a user in the groups that they have now. Their own group is their primary one, since a table outlasts any other.
func (s *Server) cronOwner(ctx context.Context, view *fsm.State, uid uint32) (*rpc.User, error) {
	gid, err := s.users.PrimaryGroup(ctx, uid)
	if err != nil {
		return nil, err
	}
	return s.resolveOwner(ctx, view, uid, gid)
}

// admitCronRun returns the job for an entry's first time after another, as if its owner submitted that now.
func (s *Server) admitCronRun(view *fsm.State, owner *rpc.User, tab *fsm.Crontab, entry *rpc.CronEntry, after time.Time) (*rpc.JobSpec, *rpc.Failure) {
	schedule, err := cron.Parse(entry.Schedule)
	if err != nil {
		return nil, invalid.Refuse("schedule", "%v", err)
	}
	due, err := schedule.Next(tab.Zone, after)
	if err != nil {
		return nil, invalid.Refuse("schedule", "%v", err)
	}
	if failure := s.checkHistoryQuotaOf(view, owner); failure != nil {
		return nil, failure
	}
	spec := table.Edit(entry.Spec)
	spec.BeginTime = timestamppb.New(due)
	// Each run has an id of its own, and slurm-%j.out would leave a file for each. The name is not in the entry, which
	// would then change whenever a line was added above it.
	if len(spec.Stdout) == 0 {
		spec.Stdout = fmt.Appendf(nil, "scrontab-%d.out", entry.Line())
	}
	rights := access.Of(view, access.Caller{UID: owner.Uid, Name: owner.Name, HostOwner: owner.Uid == 0})
	request := admission.Request{Owner: owner, Admin: rights.Operator(), Host: tab.Host, Spec: spec, CronSchedule: entry.Schedule}
	return admission.Admit(view, request, time.Now().UnixNano())
}
