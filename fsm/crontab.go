package fsm

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

// Each run of a crontab entry is an ordinary job with a begin time, so nothing grows with the number of runs. An entry has
// at most one unfinished job. When that finishes, the leader works out the entry's next time, admits a job for it, and
// proposes QueueCronRuns. Apply takes the job only if the entry still has none, and if its time is later than the last
// run's. So each time fires at most once whoever leads, runs never overlap, and the times that pass meanwhile are left out.

// cronRetry is how long the leader leaves an entry alone after its next run was refused.
const cronRetry = int64(time.Minute)

// CheckScrontabAllowed refuses a new table or run while the cluster document has switched them off.
func (s *State) CheckScrontabAllowed() *rpc.Failure {
	if s.Config().AllowsScrontab() {
		return nil
	}
	return rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "scrontab is disabled on this cluster: its document has scrontab: false")
}

// setCrontab works on a fork, since it knows only at its last entry whether it may change anything.
func (t *txn) setCrontab(cmd *SetCrontab) *Result {
	if cmd.Revision != nil && *cmd.Revision != t.Crontab(cmd.Owner.Uid).GetRevision() {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "the crontab of %s has changed since it was read", cmd.Owner.Name)
	}
	if failure := t.CheckScrontabAllowed(); failure != nil && len(cmd.Text) > 0 {
		return &Result{Failure: failure}
	}
	trial := *t
	trial.State = t.Fork()
	if failure := trial.replaceCrontab(cmd); failure != nil {
		return &Result{Failure: failure}
	}
	*t.State, trial.State = *trial.State, t.State
	*t = trial
	return new(Result)
}

func (t *txn) replaceCrontab(cmd *SetCrontab) *rpc.Failure {
	uid := cmd.Owner.Uid
	old := t.Crontab(uid)
	t.storeCrontab(uid, nil)
	entries, dropped := t.inheritRuns(cmd, old.GetEntries())
	for _, entry := range dropped {
		if job := t.Job(entry.JobId); job.GetState() == pending {
			t.dropCronRun(job.edit(), "its crontab entry was replaced or removed")
		}
	}
	if len(cmd.Text) == 0 {
		return nil
	}
	t.adoptRuns(cmd.Owner, entries)
	for i, entry := range entries {
		if !entry.takes(cmd.Runs[i]) {
			continue
		}
		if failure := t.submitCronRun(cmd.Owner, entry, cmd.Runs[i]); failure != nil {
			return entry.Entry.Blame(failure)
		}
	}
	tab := &Crontab{Uid: uid, UserName: cmd.Owner.Name, Text: cmd.Text, Entries: entries, Revision: t.Index(), Zone: cmd.Zone, Host: cmd.Host}
	t.storeCrontab(uid, tab)
	if tab.bytes() > old.bytes() && t.Storage(uid) > t.StorageQuota() {
		return t.refuseStorage(uid, cmd.Owner.Name, ", of which this crontab is "+units.FormatBytes(tab.bytes()))
	}
	return nil
}

// inheritRuns returns the entries of a new table, and those of the old one that none of them takes over from. An entry
// takes over from one that is unchanged, so to edit a table loses neither a run that is due nor a hold.
func (t *txn) inheritRuns(cmd *SetCrontab, old []*CronEntry) (entries, dropped []*CronEntry) {
	dropped = slices.Clone(old)
	for i, given := range cmd.Entries {
		entry := &CronEntry{Entry: given}
		place := slices.IndexFunc(dropped, func(before *CronEntry) bool {
			// A run that was queued in another time zone may come before the new table's first, and would then be one too many.
			early := before.Due > t.now && before.Due < Nanos(cmd.Runs[i].BeginTime)
			return !early && sameCronEntry(before.Entry, given)
		})
		if place >= 0 {
			entry.JobId, entry.Due = dropped[place].JobId, dropped[place].Due
			dropped = slices.Delete(dropped, place, place+1)
		}
		entries = append(entries, entry)
	}
	return entries, dropped
}

// adoptRuns gives each edited entry that has no job an unfinished run of its script, if one has outlasted its own entry.
// So a command does not start beside itself, even if it was out of the table for a while.
func (t *txn) adoptRuns(owner *rpc.User, entries []*CronEntry) {
	if !slices.ContainsFunc(entries, func(entry *CronEntry) bool { return entry.JobId == 0 }) {
		return
	}
	for job := range t.LatestJobsOf(owner) {
		t.work++
		if job.State.Finished() || !job.isCronRun() || slices.ContainsFunc(entries, func(entry *CronEntry) bool { return entry.JobId == job.Id }) {
			continue
		}
		place := slices.IndexFunc(entries, func(entry *CronEntry) bool { return entry.JobId == 0 && bytes.Equal(entry.Entry.Script, job.Script()) })
		if place >= 0 {
			entries[place].JobId, entries[place].Due = job.Id, max(entries[place].Due, job.beginTime())
		}
	}
}

// sameCronEntry reports whether two entries differ at most in where they stand in the text.
func sameCronEntry(a, b *rpc.CronEntry) bool {
	return a.Schedule == b.Schedule && bytes.Equal(a.Script, b.Script) &&
		slices.EqualFunc(a.Environment, b.Environment, bytes.Equal) && proto.Equal(a.Spec, b.Spec)
}

// takes reports whether a job may be the entry's next run.
func (e *CronEntry) takes(run *rpc.JobSpec) bool {
	return e.JobId == 0 && Nanos(run.GetBeginTime()) > e.Due
}

// submitCronRun queues the next run of an edited entry.
func (t *txn) submitCronRun(owner *rpc.User, entry *CronEntry, run *rpc.JobSpec) *rpc.Failure {
	var environment []byte
	for _, variable := range entry.Entry.Environment {
		environment = append(append(environment, variable...), 0)
	}
	result := t.submit(&Submit{Spec: run, Owner: owner, Script: NewBlob(entry.Entry.Script), Environment: NewBlob(environment)})
	if result.Failure == nil {
		entry.JobId, entry.Due, entry.Refusal, entry.RetryTime = result.Id, Nanos(run.BeginTime), nil, 0
	}
	return result.Failure
}

func (t *txn) queueCronRuns(cmd *QueueCronRuns) *Result {
	tab := t.Crontab(cmd.Owner.Uid)
	if tab == nil || tab.Revision != cmd.Revision {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "the crontab has changed")
	}
	if failure := t.CheckScrontabAllowed(); failure != nil {
		return &Result{Failure: failure}
	}
	tab = tab.edit()
	for _, run := range cmd.Runs {
		if int(run.Entry) >= len(tab.Entries) {
			continue
		}
		entry, refusal := tab.editEntry(int(run.Entry)), run.Refusal
		if refusal == nil && entry.takes(run.Spec) {
			refusal = t.submitCronRun(cmd.Owner, entry, run.Spec)
		}
		if refusal != nil && entry.JobId == 0 {
			entry.Refusal, entry.RetryTime = refusal, t.now+cronRetry
		}
	}
	t.storeCrontab(tab.Uid, tab)
	return new(Result)
}

// noteCronRunEnd frees the entry, if any, whose run is a job that has just finished.
func (t *txn) noteCronRunEnd(job *Job) {
	tab, place := t.cronEntryOf(job)
	if place < 0 {
		return
	}
	tab = tab.edit()
	entry := tab.editEntry(place)
	// A run that its owner has moved forward does not use up the time that it was queued for.
	entry.JobId, entry.Due = 0, min(entry.Due, job.beginTime())
	t.storeCrontab(tab.Uid, tab)
	t.work += len(tab.Entries)
}

// dropCronRun cancels and saves an edited job that waits.
func (t *txn) dropCronRun(job *Job, why string) {
	if t.actor != nil {
		job.CancelledBy = &t.actor.Uid
	}
	t.finish(job, cancelled, rpc.JobReason_JOB_REASON_UNSPECIFIED, why)
	t.save(job)
}

// dropWaitingCronRuns cancels every entry's run that waits, once scrontab is switched off. A held one stays, since the
// next run would not have the hold.
func (t *txn) dropWaitingCronRuns() {
	for _, old := range slices.Collect(t.crontabs.Values()) {
		tab := old.edit()
		var waiting []*Job
		for place, entry := range old.Entries {
			job := t.Job(entry.JobId)
			if job.GetState() != pending || job.Hold != notHeld {
				continue
			}
			waiting = append(waiting, job)
			entry = tab.editEntry(place)
			entry.JobId = 0
			if entry.Due > t.now { // That time can be queued again, should scrontab be back by then.
				entry.Due--
			}
		}
		t.storeCrontab(tab.Uid, tab)
		for _, job := range waiting {
			t.dropCronRun(job.edit(), "scrontab was switched off in the cluster document")
		}
	}
}

// controlCronRun does what is special about a command on a run of a crontab entry, and reports whether that is all
// there is to do. To cancel the run disables the entry. To requeue it skips to the entry's next time.
func (t *txn) controlCronRun(c *control, match Match) (done bool) {
	job, verb := match.Job, c.Command.Verb
	tab, place := t.cronEntryOf(job)
	over := verb.Requeues() && job.State.Finished() && job.isCronRun()
	if place < 0 && !over || t.hidden(job) || !t.MayControl(t.actor, job) {
		return false
	}
	switch {
	case over:
		if match.named {
			t.fail(c, match.ref(), rpc.Problem_PROBLEM_NOT_REQUEUEABLE.Refuse("", "the job is a finished run of a crontab entry, which runs again at its next time"))
		}
		return true
	case verb == Verb_VERB_CANCEL && t.Config().GetExplicitScancel() && !c.Command.Cron:
		t.fail(c, match.ref(), rpc.Problem_PROBLEM_CRON_JOB.Refuse("", "the job is the run of a crontab entry, and to cancel it disables that; scancel --cron confirms it"))
		return true
	case verb == Verb_VERB_CANCEL:
		t.disableCronEntry(tab, place)
		return false
	case verb == Verb_VERB_REQUEUE && job.Hold == notHeld: // The next run would not have the hold.
		t.skipCronRun(job)
		c.Results.Changed++
		return true
	}
	return false
}

func (t *txn) skipCronRun(job *Job) {
	why := "skipped by " + t.actor.Name + "; its crontab entry runs again at its next time"
	switch {
	case job.State == pending:
		t.dropCronRun(job.edit(), why)
	case t.changes(job, Verb_VERB_CANCEL):
		job = job.edit()
		job.CancelledBy = &t.actor.Uid
		t.stop(job, ending{outcome: cancelled, detail: why})
		t.save(job)
	}
}

// disableCronEntry removes an entry, and comments its lines out.
func (t *txn) disableCronEntry(old *Crontab, place int) {
	tab, lines := old.edit(), old.Entries[place].Entry.Lines
	tab.Entries, tab.Text, tab.Revision = slices.Delete(tab.Entries, place, place+1), nil, t.Index()
	var number uint32
	for line := range bytes.Lines(old.Text) {
		number++
		if _, its := slices.BinarySearch(lines, number); its {
			tab.Text = append(tab.Text, rpc.CronDisabled...)
		}
		tab.Text = append(tab.Text, line...)
	}
	t.storeCrontab(tab.Uid, tab)
	t.work += int(number)/rangesAWork + len(tab.Text)/bytesAWork
}

// settleCronRunInDoubt stands in for holdInDoubt if an edited job is an entry's run, and reports whether it is. A hold
// would stop the entry until someone looked. So a run whose time has come is skipped, and any other waits on.
func (t *txn) settleCronRunInDoubt(job *Job) bool {
	if _, place := t.cronEntryOf(job); place < 0 || job.Hold != notHeld {
		return false
	}
	if job.beginTime() <= t.now || len(job.Attempts) > 0 {
		t.finish(job, cancelled, rpc.JobReason_JOB_REASON_UNSPECIFIED, "skipped, since "+doubtDetail)
	}
	return true
}

var specCronScheduleField = specFieldNumber("cron_schedule")

// isCronRun reports whether the job is or was the run of some entry.
func (j *Job) isCronRun() bool {
	for field := range wireFields(bytesOf(j.launch.encoded)) {
		if field.number == specCronScheduleField {
			return true
		}
	}
	return false
}
