package fsm

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

func largestScript(fill byte) func(*Submit) {
	return func(s *Submit) { s.Script = NewBlob(bytes.Repeat([]byte{fill}, limits.Script)) }
}

func TestAUserAtTheQuotaIsRefusedAndCanGetBelowIt(t *testing.T) {
	d := newDriver(t, "user_storage: 16M")
	for fill := range byte(3) {
		d.submit(alice, largestScript(fill))
	}
	d.submit(alice, largestScript(0)) // What a user's jobs share counts once.
	d.submit(bob, largestScript(0))

	cmd := submission(alice, largestScript(3))
	const want = "the jobs and requests of alice take up 12M in the controllers, and this job needs 4M; user_storage allows each user 16M."
	for _, failure := range []*rpc.Failure{d.CheckStorage(cmd.GetSubmit().Owner, cmd.GetSubmit()), d.apply(cmd).Failure} {
		if failure.GetProblem() != rpc.Problem_PROBLEM_OVER_LIMIT || !strings.HasPrefix(failure.GetMessage(), want) {
			t.Errorf("got {%v}", failure)
		}
	}

	// Events fill the rest.
	for range 1000 {
		d.submit(alice, nil)
	}
	all, failure := &rpc.JobFilter{Users: []string{"alice"}}, (*rpc.Failure)(nil)
	for round := 0; failure == nil && round < 128; round++ {
		if failure = d.control(alice, Verb_VERB_HOLD, all).Failure; d.control(alice, Verb_VERB_RELEASE, all).Failure != nil {
			t.Fatal("a release was refused")
		}
	}
	if used := d.Storage(alice.Uid); failure.GetProblem() != rpc.Problem_PROBLEM_OVER_LIMIT || used > 17<<20 {
		t.Fatalf("holding and releasing led to %d bytes, and to {%v}", used, failure)
	}
	before := d.Storage(alice.Uid)
	if d.control(alice, Verb_VERB_RELEASE, all); d.Storage(alice.Uid) != before {
		t.Error("past the quota, the answer to a request that did nothing was kept")
	}

	d.submit(bob, nil)
	if result := d.control(alice, Verb_VERB_CANCEL, all); result.Jobs.GetChanged() != 1004 {
		t.Errorf("cancelling gave {%v}", result)
	}
	if d.wait(2 * time.Hour); d.Storage(alice.Uid) != 0 || d.held.Len() != 2 {
		t.Errorf("%d bytes and %d values are left", d.Storage(alice.Uid), d.held.Len())
	}
}

func TestStepsCountAndAreNotRecordedPastTheQuota(t *testing.T) {
	d := newDriver(t, "user_storage: 16M")
	id := d.submit(alice, nil)
	d.start(id)
	report := &ReportAttempts{Node: "n1"}
	for number := range uint32(20_000) {
		report.Steps = append(report.Steps, &rpc.Step{JobId: id, Attempt: 1, Number: number, Name: strings.Repeat("n", limits.Label)})
	}
	d.apply(&Command{Op: &Command_ReportAttempts{report}})
	if used, steps := d.Storage(alice.Uid), d.Job(id).Steps; used < 16<<20 || used > 17<<20 || steps < 10_000 || steps == 20_000 {
		t.Errorf("%d steps take up %d bytes", steps, used)
	}
	d.State = restored(t, d.State)
	d.end(id)
	if d.wait(time.Hour); d.Storage(alice.Uid) != 0 {
		t.Errorf("%d bytes are left", d.Storage(alice.Uid))
	}
}

// runAlone runs a subtest in a process of its own. The pools of shared values let go of what earlier tests used at
// a moment that the runtime picks, which in a shared process would spoil a measurement of the heap.
func runAlone(t *testing.T, name string, test func(*testing.T)) {
	const variable = "QUORATE_TEST_ALONE"
	t.Run(name, func(t *testing.T) {
		if os.Getenv(variable) != "" {
			test(t)
			return
		}
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		child.Env = append(os.Environ(), variable+"=1")
		if output, err := child.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC() // A sync.Pool keeps its contents through one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The quota bounds memory only if what it counts is not far below that.
func TestStorageIsNearToMemory(t *testing.T) {
	targets := make([]uint64, 200)
	for i := range targets {
		targets[i] = uint64(i + 1)
	}
	for name, change := range map[string]func(n int, s *Submit){
		"plain":        func(int, *Submit) {},
		"own scripts":  func(n int, s *Submit) { s.Script = NewBlob(fmt.Appendf(nil, "#!%d", n)) },
		"arguments":    func(n int, s *Submit) { s.Spec.Arguments = [][]byte{fmt.Appendf(nil, "%05000d", n)} },
		"shapes":       func(n int, s *Submit) { s.Spec.Resources.Constraint = fmt.Sprint("f", n) },
		"long shapes":  func(n int, s *Submit) { s.Spec.Resources.ExcludedNodes = fmt.Sprintf("%05000d", n) },
		"dependencies": func(n int, s *Submit) { dependingOn(afterAny, slices.Concat(targets, []uint64{uint64(n + 1)})...)(s) },
	} {
		runAlone(t, name, func(t *testing.T) {
			d := newDriver(t, "")
			for range targets {
				d.submit(bob, nil)
			}
			before := heapInUse()
			for n := range 1000 {
				d.submit(alice, func(s *Submit) { change(n, s) })
			}
			d.eventTable = eventTable{} // which has a bound of its own
			if memory, counted := heapInUse()-before, d.Storage(alice.Uid); memory > 2*counted || counted > 2*memory {
				t.Errorf("%d bytes are counted, and %d in use", counted, memory)
			}
		})
	}
}

func TestAStridedArrayHasBoundedRecordsAndEvents(t *testing.T) {
	const last = 299_999
	d := newDriver(t, "")
	array := d.submit(alice, arrayTo(last))
	d.control(alice, Verb_VERB_CANCEL, ofJob(array, &rpc.TaskRange{First: 9000, Last: last - 2, Step: 3}))
	d.control(alice, Verb_VERB_CANCEL, ofJob(array, &rpc.TaskRange{Last: 8997, Step: 3})) // which cuts the first record again
	for range 10 {
		d.control(alice, Verb_VERB_HOLD, ofJob(array))
		d.control(alice, Verb_VERB_RELEASE, ofJob(array))
	}
	next := uint32(1) // Tasks start in the order of the queue, which must be that of their indexes.
	for group := range d.Groups() {
		for job := range d.Queue(group) {
			if len(job.Tasks) > limits.TaskRanges || job.Tasks[0].First != next {
				t.Fatalf("job %d has %d ranges from %d on", job.Id, len(job.Tasks), job.Tasks[0].First)
			}
			next += taskset.Count(job.Tasks) / 2 * 3
		}
	}
	if next != last+2 || d.Array(array).Pending != 200_000 {
		t.Errorf("the tasks end at %d, and the array is {%v}", next, d.Array(array))
	}
	kept := 0
	for encoded := range d.events.Values() {
		kept += len(encoded)
	}
	if d.EventsDropped() == 0 || kept > keptEventBytes || kept < keptEventBytes*9/10 {
		t.Errorf("%d events are dropped, and %d bytes kept", d.EventsDropped(), kept)
	}
}

func TestARecordThatVersion1LetGrowIsCutWhenItNextChanges(t *testing.T) {
	d := newDriver(t, "")
	d.header.ClusterVersion = 1
	array := d.submit(alice, func(s *Submit) {
		arrayTo(8999)(s)
		s.Spec.MailEvents = []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_END}
	})
	d.control(alice, Verb_VERB_CANCEL, ofJob(array, &rpc.TaskRange{Last: 8997, Step: 3}))
	if ranges := len(d.Job(array).Tasks); ranges != 3000 {
		t.Fatalf("at version 1 the record has %d ranges", ranges)
	}
	d.apply(&Command{Op: &Command_RaiseVersion{&RaiseVersion{ClusterVersion: Version}}})
	d.State = restored(t, d.State)
	_, effects := d.Apply(d.Index()+1, 1, controlling(alice, "request", Verb_VERB_CANCEL, ofJob(array)))
	if records := d.arraySizes.Get(array).records; records != 4 || len(effects.Notices) != 1 || d.Array(array).Unsuccessful != 9000 {
		t.Errorf("%d records, %d mails and the array {%v}", records, len(effects.Notices), d.Array(array))
	}
}

func TestAnswersThatListJobsAreBounded(t *testing.T) {
	d := newDriver(t, "")
	unknown := new(rpc.JobFilter)
	for id := range uint64(limits.Failures) {
		unknown.Jobs = append(unknown.Jobs, &rpc.JobRef{Id: 1000 + id})
	}
	if result := d.control(alice, Verb_VERB_CANCEL, unknown); len(result.Jobs.Failures) != limits.Failures || d.Storage(alice.Uid) != 0 {
		t.Fatalf("cancelling only unknown jobs gave %d failures, and kept %d bytes", len(result.Jobs.Failures), d.Storage(alice.Uid))
	}

	foreign := &rpc.JobFilter{Jobs: append(slices.Clone(unknown.Jobs), &rpc.JobRef{Id: d.submit(bob, nil)})}
	if failures := d.control(&Actor{Uid: 3}, Verb_VERB_CANCEL, foreign).Jobs.Failures; failures[len(failures)-1].Failure.Problem != rpc.Problem_PROBLEM_NOT_PERMITTED {
		t.Error("a thousand unknown ids hide a refusal")
	}

	unknown.Jobs[0].Id = d.submit(alice, nil)
	var first, last *Result
	for request := range 300 {
		last = d.apply(controlling(alice, fmt.Sprint(request), Verb(3+2*(request%2)), unknown))
		if request == 0 {
			first = last
		}
	}
	if used := d.Storage(alice.Uid); used > mostLongAnswers+300*(answerBytes+shortAnswer) {
		t.Errorf("the answers take up %d bytes", used)
	}
	if len(last.Jobs.Failures) != limits.Failures-1 || !proto.Equal(d.Answer(alice, "0", 0), first) {
		t.Error("a first answer, or the repeat of an early one, lacks its details")
	}
	if repeat := d.Answer(alice, "299", 0).Jobs; repeat.Changed != 1 || len(repeat.Failures) != 1 {
		t.Errorf("the repeat of a late one gets {%v}", repeat)
	}
}

func TestAJobKeepsFewerAttemptsOfManyNodes(t *testing.T) {
	d := newDriver(t, "")
	id := d.submit(alice, nil)
	job := d.Job(id).edit()
	wide := slices.Repeat([]*rpc.Allocation{{Node: "n1"}}, maxAttemptNodes/4)
	for number := range uint32(6) {
		job.Attempts = append(job.Attempts, &rpc.Attempt{Number: number + 1, Allocations: wide})
	}
	d.storeJob(d.Job(id), job)
	d.start(id)
	if attempts := d.Job(id).Attempts; len(attempts) != 4 || attempts[3].Number != 7 {
		t.Errorf("the job has %d attempts, from number %d on", len(attempts), attempts[0].Number)
	}
}
