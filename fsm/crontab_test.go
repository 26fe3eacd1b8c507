package fsm

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
)

// In these tests a schedule is a period, such as 1m, and its times are the multiples of that.

// cronRunAfter is what the leader would queue for an entry.
func cronRunAfter(entry *rpc.CronEntry, after int64) *rpc.JobSpec {
	period, _ := time.ParseDuration(entry.Schedule)
	return &rpc.JobSpec{
		Name: entry.Spec.Name, Account: entry.Spec.Account, Partitions: []string{"batch"}, Resources: new(rpc.Resources),
		CronSchedule: entry.Schedule, BeginTime: Timestamp((after/int64(period) + 1) * int64(period)),
	}
}

// crontabCommand sets a table of entries, each given as NAME:PERIOD or NAME:PERIOD:ACCOUNT. Each has a line of options too.
func crontabCommand(actor *Actor, entries []string, now int64) *Command {
	cmd := &SetCrontab{Owner: &rpc.User{Uid: actor.Uid, Name: actor.Name}}
	for i, text := range entries {
		fields := strings.Split(text+":", ":")
		entry := &rpc.CronEntry{
			Lines: []uint32{uint32(2*i + 1), uint32(2*i + 2)}, Schedule: fields[1],
			Spec: &rpc.JobSpec{Name: fields[0], Account: fields[2]}, Script: []byte("#!" + fields[0]),
		}
		cmd.Text = fmt.Appendf(cmd.Text, "-J %s\n%s\n", fields[0], fields[1])
		cmd.Entries, cmd.Runs = append(cmd.Entries, entry), append(cmd.Runs, cronRunAfter(entry, now))
	}
	return &Command{Actor: actor, Op: &Command_SetCrontab{cmd}}
}

// queueCommand is the leader's next command for a table, which may be nil. It has a run even for an entry that needs none.
func queueCommand(tab *Crontab, actor *Actor, now int64, refusal *rpc.Failure) *Command {
	cmd := &QueueCronRuns{Owner: &rpc.User{Uid: actor.Uid, Name: actor.Name}, Revision: tab.GetRevision()}
	for place, entry := range tab.GetEntries() {
		cmd.Runs = append(cmd.Runs, &CronRun{Entry: uint32(place), Spec: cronRunAfter(entry.Entry, max(now, entry.Due)), Refusal: refusal})
	}
	return &Command{Op: &Command_QueueCronRuns{cmd}}
}

func (s *scenario) crontabStep(verb string, args []string, actor *Actor) bool {
	tab := s.state.Crontab(actor.Uid)
	switch verb {
	case "crontab": // ENTRIES
		s.apply(crontabCommand(actor, args, s.now))
	case "queue": // [refused]: as the leader does
		var refusal *rpc.Failure
		if len(args) > 0 {
			refusal = rpc.Problem_PROBLEM_PARTITION_CLOSED.Refuse("", "no luck")
		}
		s.queued = queueCommand(tab, actor, s.now, refusal)
		s.apply(s.queued)
	case "queue_again": // the same command, as if from another leader
		s.apply(s.queued)
	case "entries":
		for _, entry := range tab.GetEntries() {
			fmt.Fprintf(&s.out, "%s job=%d due=%s", entry.Entry.Spec.Name, entry.JobId, time.Duration(entry.Due))
			if entry.Refusal != nil {
				fmt.Fprintf(&s.out, " retry=%s: %s", time.Duration(s.state.NextCronQueueing()), entry.Refusal.Message)
			}
			fmt.Fprintln(&s.out)
		}
	case "text":
		fmt.Fprintf(&s.out, "%q\n", tab.GetText())
	default:
		return false
	}
	return true
}

func randomCronCommand(t *rapid.T, s *State, actor *Actor, now int64) *Command {
	if tab := s.Crontab(actor.Uid); tab != nil && !sometimes(t, 4) {
		return queueCommand(tab, actor, now, pick(t, nil, nil, nil, unknownJob))
	}
	entries := make([]string, upTo(t, 2))
	for i := range entries {
		entries[i] = pick(t, "a", "b") + pick(t, ":2s", ":5s")
	}
	return crontabCommand(actor, entries, now)
}

// checkCrontabs fails unless each entry has at most one job, which is unfinished and its own, and no waiting run lacks its entry.
func checkCrontabs(t failer, s *State) {
	t.Helper()
	taken := map[uint64]bool{}
	for tab := range s.crontabs.Values() {
		for _, entry := range tab.Entries {
			job := s.Job(entry.JobId)
			if entry.JobId == 0 && s.NextCronQueueing() > entry.RetryTime {
				t.Fatalf("the entry {%v} is forgotten", entry)
			}
			if entry.JobId != 0 && (job == nil || job.State.Finished() || taken[job.Id] || job.Owner.Uid != tab.Uid || !bytes.Equal(job.Script(), entry.Entry.Script)) {
				t.Fatalf("the entry {%v} has the wrong job", entry)
			}
			taken[entry.JobId] = true
		}
	}
	for job := range s.jobs.Values() {
		if job.State == pending && len(job.Attempts) == 0 && job.isCronRun() && !taken[job.Id] {
			t.Fatalf("job %d waits to run for no entry", job.Id)
		}
	}
}

func TestACrontabCountsAgainstItsUserAndDoesNotGrow(t *testing.T) {
	parsed, err := config.Parse([]byte("{min_job_age: 1s, user_storage: 16M}"))
	if err != nil {
		t.Fatal(err)
	}
	s, now, alice := New(), int64(time.Hour), &Actor{Uid: 1, Name: "alice"}
	apply := func(cmd *Command) *Result {
		cmd.Time = now
		result, _ := s.Apply(s.Index()+1, 1, cmd)
		return result
	}
	apply(&Command{Op: &Command_Init{&Init{ClusterVersion: Version, Config: parsed}}})
	apply(crontabCommand(alice, []string{"a:1m"}, now))
	first := s.Storage(alice.Uid)
	for range 500 {
		now += int64(time.Minute)
		skip := &ControlJobs{Filter: &rpc.JobFilter{Names: []string{"a"}}, Verb: Verb_VERB_REQUEUE}
		apply(&Command{Actor: alice, Op: &Command_ControlJobs{skip}})
		apply(queueCommand(s.Crontab(alice.Uid), alice, now, nil))
		apply(&Command{Op: &Command_ConfirmHistory{&ConfirmHistory{Through: s.History().Index}}})
		apply(&Command{Op: &Command_Tick{new(Tick)}})
	}
	if last := s.Storage(alice.Uid); s.TotalSubmitted() != 501 || first < cronEntryBytes || last > 2*first {
		t.Errorf("%d runs took the user from %d to %d bytes", s.TotalSubmitted(), first, last)
	}

	large := crontabCommand(alice, []string{"a:1m"}, now)
	large.GetSetCrontab().Text = make([]byte, s.StorageQuota())
	if result := apply(large); result.Failure.GetProblem() != rpc.Problem_PROBLEM_OVER_LIMIT {
		t.Errorf("a table past the quota: %v", result)
	}
	apply(crontabCommand(alice, nil, now))
	now += int64(time.Minute)
	apply(&Command{Op: &Command_ConfirmHistory{&ConfirmHistory{Through: s.History().Index}}})
	apply(&Command{Op: &Command_Tick{new(Tick)}})
	if left := s.Storage(alice.Uid); left != 0 {
		t.Errorf("%d bytes are left", left)
	}
}
