package fsm

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/taskset"
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func snapshotOf(t failer, s *State) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := s.Snapshot(&out); err != nil {
		t.Fatalf("%v", err)
	}
	return out.Bytes()
}

// restored returns the state as it comes back from a snapshot, having checked that nothing differs.
func restored(t failer, s *State) *State {
	t.Helper()
	back, err := Restore(bytes.NewReader(snapshotOf(t, s)))
	if err != nil {
		t.Fatalf("%v", err)
	}
	requireEqual(t, s, back)
	return back
}

func requireEqual(t failer, a, b *State) {
	t.Helper()
	if !bytes.Equal(snapshotOf(t, a), snapshotOf(t, b)) {
		t.Fatalf("the records differ")
	}
	if diff := cmp.Diff(dumpIndexes(a), dumpIndexes(b)); diff != "" {
		t.Fatalf("the indexes differ:\n%s", diff)
	}
}

func dumpIndexes(s *State) string {
	var out strings.Builder
	queued := 0
	for group := range s.Groups() {
		fmt.Fprintf(&out, "group %q %d %v %d %d %d:", group.ShapeKey, group.Owner.Uid, group.Figures, group.Records, group.FirstJob, group.FirstEligible)
		for job := range s.Queue(group) {
			fmt.Fprint(&out, " ", job.Id)
			queued++
		}
		fmt.Fprintln(&out)
	}
	for class, groups := range s.Classes() {
		fmt.Fprintf(&out, "class %q %d\n", class.key, groups)
	}
	for r := range s.Running() {
		fmt.Fprintln(&out, "running", r.Job.Id, r.End, r.Job == s.Job(r.Job.Id))
	}
	for blob := range s.blobs.Values() {
		fmt.Fprintf(&out, "blob %x %d\n", blob.Hash, blob.refs)
	}
	for _, machine := range s.Layout().Machines {
		fmt.Fprintln(&out, "machine", machine.Name, machine.Hardware.Cpus)
	}
	for answer := range s.answerTimes.All() {
		fmt.Fprintf(&out, "answer %q %d\n", answer.key, answer.time)
	}
	for scope, use := range s.counters.All() {
		fmt.Fprintf(&out, "scope %q %d %d\n", scope, use.SubmittedJobs, use.RunningJobs)
		fmt.Fprintln(&out, maps.Collect(use.Held.All()), maps.Collect(use.Committed().All()), maps.Collect(use.Remaining(int64(time.Hour)).All()))
	}
	fmt.Fprintln(&out, "history", s.endedPeriodBytes, s.importBytes, slices.Collect(s.importsByID.Keys()))
	nextExpiry, _ := s.charges.NextExpiry()
	for _, items := range []any{
		s.queue.Len() - queued, s.pendingTasks, describeVector(s.clusterLoad), nextExpiry,
		itemsOf(&s.claims), itemsOf(&s.keeping), itemsOf(&s.members), itemsOf(&s.waiters), itemsOf(&s.byName), itemsOf(&s.byOwner), itemsOf(&s.runs),
		itemsOf(&s.jobTimers), itemsOf(&s.finished), itemsOf(&s.outbox), itemsOf(&s.nodeTimers), itemsOf(&s.unavailable), itemsOf(&s.suspects),
		itemsOf(&s.startWaiters), itemsOf(&s.held), maps.Collect(s.storage.All()), maps.Collect(s.arraySizes.All()), s.eventBytes,
		itemsOf(&s.unqueued), maps.Collect(s.untoldSpans.All()), maps.Collect(s.unfinishedControls.All()),
	} {
		fmt.Fprintln(&out, items)
	}
	return out.String()
}

// checkInvariants recomputes, the slow way, what must hold after every command.
func checkInvariants(t failer, s *State) {
	t.Helper()
	if !reflect.ValueOf(*noExtras).IsZero() {
		t.Fatalf("a job was changed after it was stored, and so was every job without extras: %+v", *noExtras)
	}
	holding := checkNodes(t, s)
	checkNodesExist(t, s)
	checkPeriods(t, s)
	checkCrontabs(t, s)
	for job := range s.jobs.Values() {
		live := job.State == running || job.State == completing
		if live != (job.Run != nil) || job.Run.GetHolding() != holding[job.Id] || live && holding[job.Id] == 0 && !job.AwaitsProlog() && !job.AwaitsEpilog() {
			t.Fatalf("job %d is %s with run {%v}, and holds %d nodes", job.Id, job.State.Name(), job.Run, holding[job.Id])
		}
		for i, attempt := range job.Attempts {
			if last := i == len(job.Attempts)-1; attempt.Outcome == undecided && (!last || !live) {
				t.Fatalf("attempt %d of job %d has no outcome", attempt.Number, job.Id)
			}
		}
		if job.KeepsUntil() != 0 && (!job.Shape.AutoResume || job.State != completing && !job.eligible() || s.NextTick() > job.KeepsUntil()) {
			t.Fatalf("job %d is %s, and keeps nodes until %d", job.Id, job.State.Name(), job.KeepsUntil())
		}
		if s.Blob(job.script.Hash) != job.script || s.Blob(job.environment.Hash) != job.environment {
			t.Fatalf("job %d has lost its script or environment", job.Id)
		}
		if !s.HasBacklog() {
			checkNotStuck(t, s, job)
		}
	}
	for array := range s.arrays.Values() {
		checkArray(t, s, array)
	}
	checkEvents(t, s)
	var rates uint64
	for r := range s.Running() {
		rates += fairshareRate(r.Job.LastAttempt())
	}
	for charge := range s.charges.All() {
		rates -= charge.Rate
	}
	if rates != 0 {
		t.Fatalf("the charges' rates are off by %d", int64(rates))
	}
	for _, license := range s.Config().GetLicenses() {
		if s.LicensesInUse(license.Name) > license.Count {
			t.Fatalf("licence %s is overcommitted", license.Name)
		}
	}
}

// checkEvents fails unless watchers have been told of each job's latest event.
func checkEvents(t failer, s *State) {
	t.Helper()
	latest := map[uint64]*rpc.JobChange{}
	for _, event := range s.Events(0) {
		latest[event.GetJob().GetJobId()] = event.GetJob()
	}
	for job := range s.jobs.Values() {
		// A part that is split from an array on its way to a decision inherits events that were told of the array.
		// A restore drops what was told before it.
		mustBeTold := job.ArrayId == 0 && s.EventsDropped() == 0
		events := job.Events()
		told, want := latest[job.Id], events[len(events)-1]
		if told == nil && mustBeTold || told != nil && told.Kind != want.Kind {
			t.Fatalf("job %d was last told of as {%v}, not {%v}", job.Id, told, want)
		}
	}
}

// checkNodes returns how many nodes each job holds.
func checkNodes(t failer, s *State) map[uint64]uint32 {
	t.Helper()
	holding := map[uint64]uint32{}
	for _, machine := range s.Layout().Machines {
		var cpus uint32
		var memory uint64
		var gpus []uint32
		for _, assignment := range s.Assignments(machine.Name) {
			holding[assignment.JobId]++
			cpus, memory, gpus = cpus+assignment.Allocation.Cpus, memory+assignment.Allocation.MemoryMb, append(gpus, assignment.Allocation.GpuIndexes...)
			if node := s.Node(machine.Name); assignment.Phase == peer.Phase_PHASE_ENDED || node.GivenUp != nil || node.Sleeping() {
				t.Fatalf("job %d still holds %s", assignment.JobId, machine.Name)
			}
		}
		slices.Sort(gpus)
		hardware := machine.Hardware
		if cpus > hardware.Cpus || memory > hardware.MemoryMb || len(gpus) > len(hardware.GpuTypes) || len(slices.Compact(slices.Clone(gpus))) != len(gpus) {
			t.Fatalf("%s is overcommitted: %d CPUs, %d MiB, GPUs %v", machine.Name, cpus, memory, gpus)
		}
	}
	return holding
}

// checkNotStuck fails if a job still waits for something that has happened.
func checkNotStuck(t failer, s *State, job *Job) {
	t.Helper()
	for position, condition := range job.conditions() {
		if !job.waitsFor(position) {
			continue
		}
		var open bool
		for other := range s.jobs.Values() {
			named := other.rootID() == condition.JobId || other.Id == condition.JobId
			if condition.Kind == singleton {
				named = other.Owner.Uid == job.Owner.Uid && other.Name == job.Name && other.rootID() < job.rootID()
			} else if condition.Task != nil {
				named = named && taskset.Contains(other.Tasks, *condition.Task)
			}
			open = open || named && !other.State.Finished()
		}
		if !open {
			t.Fatalf("job %s waits for {%v}, which has ended", job.Label(), condition)
		}
	}
}

func checkArray(t failer, s *State, array *Array) {
	t.Helper()
	var waiting, live uint32
	var tasks []uint32
	for job := range s.jobs.Values() {
		if job.ArrayId != array.Id {
			continue
		}
		tasks = slices.AppendSeq(tasks, taskset.All(job.Tasks))
		if job.State == rpc.JobState_JOB_STATE_PENDING {
			waiting += job.TaskCount()
		} else if job.Run != nil {
			live += job.TaskCount()
		}
	}
	slices.Sort(tasks)
	if len(tasks) == 0 || len(slices.Compact(slices.Clone(tasks))) != len(tasks) {
		t.Fatalf("array %d has tasks %v", array.Id, tasks)
	}
	if waiting != array.Pending || live != array.Running || array.Throttle != 0 && live > array.Throttle {
		t.Fatalf("array {%v} has %d tasks waiting and %d running", array, waiting, live)
	}
}

func itemsOf[T table.Ordered[T]](set *table.Set[T]) []T { return slices.Collect(set.All()) }

func describeVector(v resource.Vector) string {
	return fmt.Sprint(v.CPUs, v.MemoryMB, v.GPUs, maps.Collect(v.Counts.All()))
}
