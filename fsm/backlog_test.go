package fsm

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/rpc/testseed"
)

// withStepWork sets the size of a step, and returns the function that sets it back.
func withStepWork(work int) (undo func()) {
	before := stepWork
	stepWork = work
	return func() { stepWork = before }
}

var alice, bob = &Actor{Uid: 1, Name: "alice"}, &Actor{Uid: 2, Name: "bob"}

// driver applies commands to a cluster of one node. Unlike a scenario it checks nothing, and so suits large states.
type driver struct {
	*State
	t   failer
	now int64
}

func newDriver(t failer, document string) *driver {
	t.Helper()
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		t.Fatalf("%v", err)
	}
	d := &driver{State: New(), t: t, now: int64(time.Hour)}
	d.apply(&Command{Op: &Command_Init{&Init{ClusterVersion: Version, Config: parsed}}})
	d.apply(registration("n1", "spool"))
	return d
}

func (d *driver) apply(cmd *Command) *Result {
	cmd.Time = d.now
	result, _ := d.Apply(d.Index()+1, 1, cmd)
	return result
}

func (d *driver) tick() { d.apply(&Command{Op: &Command_Tick{new(Tick)}}) }

// wait lets time pass, and does all that comes due.
func (d *driver) wait(period time.Duration) {
	d.now += int64(period)
	for d.NextTick() <= d.now || d.History().Confirmed < d.History().Index {
		d.apply(&Command{Op: &Command_ConfirmHistory{&ConfirmHistory{Through: d.History().Index}}})
		d.tick()
	}
}

func submission(actor *Actor, change func(*Submit)) *Command {
	submit := &Submit{
		Spec:  &rpc.JobSpec{Name: "job", Partitions: []string{"batch"}, Resources: new(rpc.Resources)},
		Owner: &rpc.User{Uid: actor.Uid, Name: actor.Name}, Script: NewBlob([]byte("#!")), Environment: NewBlob(nil),
	}
	if change != nil {
		change(submit)
	}
	return &Command{Actor: actor, Op: &Command_Submit{submit}}
}

func (d *driver) submit(actor *Actor, change func(*Submit)) uint64 {
	d.t.Helper()
	result := d.apply(submission(actor, change))
	if result.Failure != nil {
		d.t.Fatalf("%s", result.Failure.Message)
	}
	return result.Id
}

func dependingOn(kind rpc.DependencyKind, ids ...uint64) func(*Submit) {
	return func(s *Submit) {
		s.Spec.Dependencies = new(rpc.Dependencies)
		for _, id := range ids {
			s.Spec.Dependencies.Conditions = append(s.Spec.Dependencies.Conditions, &rpc.Dependency{Kind: kind, JobId: id})
		}
	}
}

func arrayTo(last uint32) func(*Submit) {
	return func(s *Submit) { s.Spec.Array = &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{Last: last, Step: 1}}} }
}

func ofJob(id uint64, tasks ...*rpc.TaskRange) *rpc.JobFilter {
	return &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id, Tasks: tasks}}}
}

func controlling(actor *Actor, requestID string, verb Verb, filter *rpc.JobFilter) *Command {
	return &Command{Actor: actor, RequestId: requestID, Op: &Command_ControlJobs{&ControlJobs{Filter: filter, Verb: verb, Signal: &rpc.Signal{Number: 10}}}}
}

// control does a ControlJobs to its end.
func (d *driver) control(actor *Actor, verb Verb, filter *rpc.JobFilter) *Result {
	requestID := fmt.Sprint(d.Index())
	result := d.apply(controlling(actor, requestID, verb, filter))
	for result.Unfinished {
		d.tick()
		result = d.Answer(actor, requestID, 0)
	}
	return result
}

// start starts a job on one CPU, and reports whether it could.
func (d *driver) start(id uint64) bool {
	job := d.Job(id)
	start := &Start{JobId: id, Attempt: job.LastAttempt().GetNumber() + 1, Partition: "batch", Allocations: []*rpc.Allocation{{Node: "n1", Cpus: 1}}}
	return d.apply(&Command{Op: &Command_Schedule{&Schedule{PlannedAt: d.Index(), Starts: []*Start{start}}}}).Jobs.Changed > 0
}

func (d *driver) end(id uint64) {
	report := &peer.Report{Id: d.Job(id).AttemptID(), Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED, Ran: true}
	d.apply(&Command{Op: &Command_ReportAttempts{&ReportAttempts{Node: "n1", Reports: []*peer.Report{report}}}})
}

// mostEventsOfAStep is far above the thousand jobs of a step, and far below what these tests change.
const mostEventsOfAStep = 1500

// drain ticks until the backlog is done, and returns the number of steps.
func (d *driver) drain(between func()) (steps int) {
	d.t.Helper()
	for ; d.HasBacklog(); steps++ {
		between()
		before := d.LastEvent()
		d.tick()
		if events := d.LastEvent() - before; events > mostEventsOfAStep {
			d.t.Fatalf("one step made %d events", events)
		}
	}
	return steps
}

func TestCancellingManyJobsTakesBoundedStepsAndStartsNoneOfThem(t *testing.T) {
	const jobs = 5000
	d := newDriver(t, "")
	first := d.submit(alice, nil)
	d.start(first)
	for range jobs - 1 {
		d.submit(alice, dependingOn(afterAny, d.NextJobID()-1))
	}
	others := d.submit(bob, dependingOn(afterAny, first+1))

	before, cancel := d.LastEvent(), controlling(alice, "request", Verb_VERB_CANCEL, &rpc.JobFilter{Users: []string{"alice"}})
	if result := d.apply(cancel); !result.Unfinished || d.LastEvent()-before > mostEventsOfAStep {
		t.Fatalf("the first step made %d events, and gave {%v}", d.LastEvent()-before, result)
	}
	later := d.submit(alice, nil)
	steps := d.drain(func() {
		d.State = restored(t, d.State) // as another controller would have it
		if d.Answer(alice, "request", 0).Unfinished && !d.apply(cancel).Unfinished {
			t.Fatal("a repeat was not told to wait")
		}
		for job := range d.Select(&rpc.JobFilter{States: []rpc.JobState{pending}, Users: []string{"alice"}}, 0) {
			if job.Job.Id != later && (job.Job.eligible() || d.Job(first).State != running) {
				t.Fatalf("job %d could have started", job.Job.Id)
			}
		}
	})
	if result := d.apply(cancel); steps < jobs/mostEventsOfAStep || result.Jobs.GetChanged() != jobs {
		t.Errorf("after %d steps the answer is {%v}", steps, result)
	}
	if !d.Job(later).eligible() || !d.Job(others).eligible() {
		t.Error("a job that was submitted later, or another user's that depends on a cancelled one, cannot start")
	}
}

func TestTasksThatStartDuringACancellationAreCancelledToo(t *testing.T) {
	defer withStepWork(1)()
	for name, filter := range map[string]*rpc.JobFilter{"by name": {Names: []string{"job"}}, "by id": {Jobs: []*rpc.JobRef{{Id: 1}, {Id: 2}}}} {
		d := newDriver(t, "")
		d.submit(alice, nil)
		array := d.submit(alice, arrayTo(9))
		d.apply(controlling(alice, "request", Verb_VERB_CANCEL, filter))
		if !d.start(array) {
			t.Fatalf("%s: the array was cancelled in the first step", name)
		}
		d.drain(func() {})
		if state := d.task(array, 0).State; state != completing || d.Array(array).Pending > 0 {
			t.Errorf("%s: the task is %s, and the array {%v}", name, state.Name(), d.Array(array))
		}
	}
}

func TestTheEndOfAJobWithManyDependentsTakesBoundedSteps(t *testing.T) {
	d := newDriver(t, "min_job_age: 0")
	target, ofBob := d.submit(alice, nil), d.submit(bob, nil)
	for range 5000 {
		d.submit(alice, dependingOn(rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK, target))
	}
	last, behindBob := d.NextJobID()-1, d.submit(bob, dependingOn(afterAny, ofBob))
	if d.start(target); d.HasBacklog() {
		t.Fatal("a start was news to those that wait for an end")
	}
	d.start(ofBob)
	before := d.LastEvent()
	if d.end(target); d.LastEvent()-before > mostEventsOfAStep {
		t.Fatalf("the end made %d events", d.LastEvent()-before)
	}
	if d.end(ofBob); !d.Job(behindBob).eligible() {
		t.Error("another user's job waits behind the backlog")
	}
	d.now += int64(time.Minute)
	d.apply(&Command{Op: &Command_ConfirmHistory{&ConfirmHistory{Through: d.History().Index}}})
	d.drain(func() {
		if d.Job(target) == nil {
			t.Fatal("the job was forgotten before all that depend on it knew its outcome")
		}
	})
	if d.wait(0); !d.Job(last).eligible() || d.Job(target) != nil || d.Job(ofBob) != nil {
		t.Error("a dependent still waits, or a finished job is still listed")
	}
}

func TestUsersTakeTurnsInTheBacklog(t *testing.T) {
	defer withStepWork(100)()
	d := newDriver(t, "")
	for range 200 {
		d.submit(alice, nil)
	}
	for range 8 {
		d.submit(bob, nil)
	}
	for request := range mostControls {
		d.apply(controlling(alice, fmt.Sprint(request), Verb(3+2*(request%2)), &rpc.JobFilter{Users: []string{"alice"}}))
	}
	if result := d.apply(controlling(alice, "more", Verb_VERB_HOLD, &rpc.JobFilter{Names: []string{"job"}})); result.Failure.GetProblem() != rpc.Problem_PROBLEM_TOO_FREQUENT {
		t.Errorf("one command too many gave {%v}", result)
	}
	if result := d.apply(controlling(alice, "one", Verb_VERB_CANCEL, ofJob(1))); result.Jobs.GetChanged() != 1 {
		t.Errorf("cancelling one job meanwhile gave {%v}", result)
	}
	before := d.Index()
	if result := d.control(bob, Verb_VERB_CANCEL, &rpc.JobFilter{Users: []string{"bob"}}); result.Jobs.Changed != 8 || d.Index()-before > 8 {
		t.Errorf("the second user got {%v} after %d commands", result, d.Index()-before)
	}
}

func TestARestoreDropsACommandThatIsUnderWay(t *testing.T) {
	defer withStepWork(1)()
	d := newDriver(t, "")
	for range 3 {
		d.submit(alice, func(s *Submit) { s.Hold = true })
	}
	d.apply(controlling(alice, "request", Verb_VERB_RELEASE, &rpc.JobFilter{Names: []string{"job"}}))
	d.apply(&Command{Op: &Command_Recover{new(Recover)}})
	if d.wait(0); d.GroupCount() > 0 || d.Answer(alice, "request", 0) != nil {
		t.Error("a job that may have run was released, or the request is still taken for unfinished")
	}
}

// TestStepsChangeNoOutcome gives one state a ControlJobs in the smallest steps, and its twin the same in one.
func TestStepsChangeNoOutcome(t *testing.T) {
	testseed.Rapid(t)
	rapid.Check(t, func(t *rapid.T) {
		whole := newDriver(t, "licenses: [{name: lic, count: 2}]")
		for _, node := range someNodes {
			whole.apply(registration(node, "spool"))
		}
		for log := []*Command{{Time: whole.now, Op: &Command_Tick{new(Tick)}}}; len(log) < 40; {
			log = append(log, randomCommand(t, whole.State, log))
			whole.apply(log[len(log)-1])
		}
		stepped := &driver{restored(t, whole.State), t, whole.now}
		filter := pick(t, &rpc.JobFilter{Users: []string{"u0", "u1"}}, &rpc.JobFilter{Names: []string{"a"}}, &rpc.JobFilter{Jobs: []*rpc.JobRef{
			{Id: randomID(t, whole.State)}, {Id: randomID(t, whole.State), Tasks: randomTasks(t)}, {Id: randomID(t, whole.State)},
		}})
		actor, verb := pick(t, &Actor{Name: "u0", Admin: true}, &Actor{Uid: 1, Name: "u1"}), Verb(1+upTo(t, 6))
		want := whole.control(actor, verb, filter)
		defer withStepWork(1)()
		got := stepped.control(actor, verb, filter)
		stepped.drain(func() {})
		// Another user's job is refused only while it is unfinished, and its dependency may cancel it between two steps.
		for _, result := range []*Result{want, got} {
			if jobs := result.Jobs; jobs != nil && len(filter.Users) > 0 && verb == Verb_VERB_CANCEL {
				jobs.Failures = slices.DeleteFunc(jobs.Failures, func(f *rpc.JobFailure) bool {
					return f.Failure.Problem == rpc.Problem_PROBLEM_NOT_PERMITTED
				})
			}
		}
		if !proto.Equal(want, got) {
			t.Fatalf("in one step {%v}, and in many {%v}", want, got)
		}
		if want, got := outcomes(whole.State), outcomes(stepped.State); want != got {
			t.Fatalf("in one step:\n%s\nin many:\n%s", want, got)
		}
	})
}

// outcomes describes each task, whichever record holds it.
func outcomes(s *State) string {
	lines := map[[2]uint64]string{}
	for job := range s.jobs.Values() {
		line := fmt.Sprintln(job.State, job.WaitReason(), len(job.GetRun().GetSignals()), job.Retry.GetCounts())
		if job.ArrayId == 0 {
			lines[[2]uint64{job.Id}] = line
		}
		for task := range taskset.All(job.Tasks) {
			lines[[2]uint64{job.ArrayId, uint64(task) + 1}] = line
		}
	}
	return fmt.Sprint(lines)
}

func TestDependenciesCostInProportionOrAreRefused(t *testing.T) {
	d := newDriver(t, "")
	var ids []uint64
	for range 2000 {
		ids = append(ids, d.submit(alice, nil))
	}
	d.control(alice, Verb_VERB_CANCEL, &rpc.JobFilter{Names: []string{"job"}})
	cmd := submission(alice, dependingOn(afterAny, ids...))
	// A copy of the states for each condition that is decided would be 2,000 allocations.
	if allocations := testing.AllocsPerRun(3, func() { d.apply(cmd) }); allocations > 500 || !d.Job(d.NextJobID()-1).eligible() {
		t.Errorf("a job whose 2,000 dependencies are met took %.0f allocations", allocations)
	}

	scattered := d.submit(alice, arrayTo(9999))
	for first := uint32(0); first < 2000; first += 2 {
		d.control(alice, Verb_VERB_HOLD, ofJob(scattered, &rpc.TaskRange{First: first, Last: first + 1, Step: 1}))
	}
	result := d.apply(submission(alice, func(s *Submit) {
		s.Spec.Dependencies = new(rpc.Dependencies)
		for task := range uint32(2000) {
			s.Spec.Dependencies.Conditions = append(s.Spec.Dependencies.Conditions, &rpc.Dependency{Kind: afterAny, JobId: scattered, Task: &task})
		}
	}))
	if result.Failure.GetProblem() != rpc.Problem_PROBLEM_TOO_LARGE {
		t.Errorf("2,000 searches through 1,000 records gave {%v}", result)
	}
}

func TestOneUsersConditionsDoNotHoldUpTheOwnerOfTheirTarget(t *testing.T) {
	d := newDriver(t, "")
	target := d.submit(bob, nil)
	for range 5000 {
		d.submit(alice, dependingOn(afterAny, target))
	}
	own := d.submit(bob, dependingOn(afterAny, target))
	d.start(target)
	d.end(target)
	d.tick()
	if d.tick(); !d.Job(own).eligible() || !d.HasBacklog() {
		t.Error("the owner's own job waits for the other user's, or those took no steps")
	}
}

func TestWorkThatCannotBeCutIsWeighedOrRefused(t *testing.T) {
	d := newDriver(t, "")
	array := d.submit(alice, arrayTo(89_999))
	for first := range uint32(500) {
		d.control(alice, Verb_VERB_HOLD, ofJob(array, &rpc.TaskRange{First: first, Last: first + 80_000, Step: 80_000}))
	}
	scattered, _ := taskset.Normalize([]*rpc.TaskRange{{Last: 89_999, Step: 3}, {First: 1, Last: 89_999, Step: 3}})
	if result := d.control(alice, Verb_VERB_CANCEL, ofJob(array, scattered...)); result.Failure.GetProblem() != rpc.Problem_PROBLEM_TOO_LARGE {
		t.Errorf("comparing 30,000 ranges with 500 records gave {%v}", result.Failure)
	}
	heavy := submission(alice, func(s *Submit) {
		s.Spec.Dependencies = new(rpc.Dependencies)
		for task := range uint32(700) {
			s.Spec.Dependencies.Conditions = append(s.Spec.Dependencies.Conditions, &rpc.Dependency{Kind: afterAny, JobId: array, Task: &task})
		}
	})
	if plain, heavy := d.Steps(submission(alice, dependingOn(afterAny, array))), d.Steps(heavy); plain > 0.001 || heavy < 10 {
		t.Errorf("a plain submission counts as %.3f steps, and one with 700 searches as %.1f", plain, heavy)
	}
}
