package fsm

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

// fill gives random values to a message's fields, at every depth. It leaves one in skip of them unset, or none for zero.
func fill(random *rand.Rand, message protoreflect.Message, skip int) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch {
		case skip > 0 && random.IntN(skip) == 0:
		case field.IsList():
			list := message.Mutable(field).List()
			for range 1 + random.IntN(2) {
				list.Append(randomValue(random, field, list.NewElement(), skip))
			}
		default:
			message.Set(field, randomValue(random, field, message.NewField(field), skip))
		}
	}
}

func randomValue(random *rand.Rand, field protoreflect.FieldDescriptor, blank protoreflect.Value, skip int) protoreflect.Value {
	n := 1 + random.IntN(100)
	switch blank.Interface().(type) {
	case protoreflect.Message:
		fill(random, blank.Message(), skip)
		return blank
	case string:
		return protoreflect.ValueOf(strings.Repeat("é", n))
	case bool:
		return protoreflect.ValueOf(true)
	}
	if field.Kind() == protoreflect.BytesKind {
		return protoreflect.ValueOf(bytes.Repeat([]byte{0xff}, n))
	}
	return protoreflect.ValueOf(reflect.ValueOf(n).Convert(reflect.TypeOf(blank.Interface())).Interface())
}

// seenByRules returns what submit rules see of a job, in no partition and in each that has settings of its own.
func seenByRules(job *Job, spec *rpc.JobSpec) (seen []rules.Job) {
	partitions := []string{""}
	for _, settings := range job.Spec().RuleOutcome.GetByPartition() {
		partitions = append(partitions, settings.Partitions...)
	}
	for _, partition := range partitions {
		described := rules.Describe(job.Owner, SpecIn(spec, partition), partition, time.Time{})
		described.Now = nil
		seen = append(seen, described)
	}
	return seen
}

// A field that is added to JobRecord but not to Job fails here. So does any change to the bytes, which controllers of
// two releases compare.
func TestAJobInMemoryGivesBackTheBytesOfItsRecord(t *testing.T) {
	random := testseed.Rand(t)
	for i := range 300 {
		record := new(JobRecord)
		fill(random, record.ProtoReflect(), i%4)
		record.Spec, record.Owner = cmp.Or(record.Spec, new(rpc.JobSpec)), cmp.Or(record.Owner, new(rpc.User))
		record.Shared = nil // only a Packer writes that
		want := mustEncode(nil, record)
		job, _, err := decodeJob(want)
		if err != nil {
			t.Fatal(err)
		}
		if got := new(jobEncoder).append(nil, job, true); !bytes.Equal(got, want) {
			t.Fatalf("{%v} came back as {%v}", record, mustDecode(got, new(JobRecord)))
		}
		if !proto.Equal(job.Spec(), record.Spec) || job.Name != record.Spec.Name || !proto.Equal(job.Dependencies(), record.Spec.Dependencies) {
			t.Fatalf("{%v} has the name %q and the specification {%v}", record, job.Name, job.Spec())
		}
		public := proto.CloneOf(record.Spec)
		public.Arguments, public.SubmitLine = nil, nil
		if got := mustDecode(WithoutArguments(job.EncodedSpec()), new(rpc.JobSpec)); !proto.Equal(got, public) {
			t.Fatalf("other users see {%v} of {%v}", got, record.Spec)
		}
		if got, want := job.beginTime(), Nanos(record.Spec.BeginTime); got != want {
			t.Fatalf("{%v} begins at %d, not at %d", record, got, want)
		}
		if got, want := seenByRules(job, job.SpecForRules()), seenByRules(job, record.Spec); !reflect.DeepEqual(got, want) {
			t.Fatalf("the rules see %+v instead of %+v", got, want)
		}
		if events := job.Events(); len(events) > 0 && job.LastDetail(events[len(events)-1].Kind) != events[len(events)-1].Detail && i%4 == 0 {
			t.Fatalf("the last detail of %v is wrong", events)
		}

		archive := &Archive{Job: job, Array: &Array{Id: 7}, Steps: []*rpc.Step{{Number: 1}}}
		record.EnvironmentDiff = nil
		want = mustEncode(nil, &ArchiveRecord{Job: record, Array: archive.Array, Steps: archive.Steps})
		whole := func(archive *Archive) []byte { return new(Packer).Pack(archive)[0].GetArchive() }
		if !bytes.Equal(whole(archive), want) {
			t.Fatalf("{%v} is archived as {%v}", record, mustDecode(whole(archive), new(ArchiveRecord)))
		}
		if back, err := new(Unpacker).Unpack(want); err != nil || !bytes.Equal(whole(back), want) {
			t.Fatalf("the archive of {%v} does not come back: %v", record, err)
		}
	}
}

func TestJobsShareWhatTheyHaveInCommonWhateverComesBetween(t *testing.T) {
	s := founded()
	submit := func(user, dir string, tasks uint32, argument string) uint64 {
		spec := &rpc.JobSpec{
			Name: fmt.Sprint("job", s.NextJobID()), Partitions: []string{"batch"}, Resources: &rpc.Resources{Tasks: tasks},
			WorkDir: []byte(dir), Arguments: [][]byte{[]byte(argument)},
		}
		submit := &Submit{Spec: spec, Owner: &rpc.User{Name: user}, Script: NewBlob(nil), Environment: NewBlob(nil)}
		result, _ := s.Apply(s.Index()+1, 1, viaLog(t, &Command{Op: &Command_Submit{submit}}))
		return result.Id
	}
	long := strings.Repeat("x", 10*maxOwnPart)
	first, firstLong := submit("alice", "/a", 1, "1"), submit("alice", "/a", 1, long)
	submit("alice", "/b", 2, "2")
	submit("bob", "/c", 3, "3")
	second, secondLong := submit("alice", "/a", 1, "4"), submit("alice", "/a", 1, long)

	for _, state := range []*State{s, restored(t, s)} {
		a, b := state.Job(first), state.Job(second)
		if a.Owner != b.Owner || a.Shape != b.Shape || a.launch != b.launch || a.script != b.script || a.jobExtras != b.jobExtras {
			t.Errorf("these should share all but their names and arguments:\n%+v\n%+v", *a, *b)
		}
		a, b = state.Job(firstLong), state.Job(secondLong)
		if a.launch != b.launch || len(b.own) > maxOwnPart {
			t.Errorf("a job with the same long argument as another keeps %d bytes for itself", len(b.own))
		}
	}
	if size := unsafe.Sizeof(Job{}); size > 128 {
		t.Errorf("a Job has %d bytes; a field that most waiting jobs leave zero belongs in jobExtras", size)
	}
}

func TestAJobKeepsItsSubmissionAndItsLatestEvents(t *testing.T) {
	job := new(Job)
	for i := range maxJobEvents + 10 {
		job.addEvent(&rpc.JobEvent{Kind: rpc.JobEventKind(1 + i%2), Detail: fmt.Sprint(i)})
	}
	events := job.Events()
	got := fmt.Sprintln(len(events), events[0].Detail, events[1].Detail, job.LastDetail(1), job.LastDetail(2), job.LastDetail(3) == "")
	if want := "256 0 11 264 265 true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

// Allocations stand in for time here. Decoding the specification for each condition would take one for every pair of them.
func TestMeetingManyDelayedConditionsDoesNotDecodeTheJobForEach(t *testing.T) {
	const conditions = 1000
	s := founded()
	spec := &rpc.JobSpec{Partitions: []string{"batch"}, Resources: new(rpc.Resources)}
	apply := func(cmd *Command) *Result {
		cmd.Time, cmd.Actor = 1, &Actor{Admin: true}
		result, _ := s.Apply(s.Index()+1, 1, cmd)
		return result
	}
	submit := &Command{Op: &Command_Submit{&Submit{Spec: spec, Owner: new(rpc.User), Script: NewBlob(nil), Environment: NewBlob(nil)}}}
	target := apply(viaLog(t, submit)).Id
	apply(&Command{Op: &Command_ControlJobs{&ControlJobs{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: target}}}, Verb: Verb_VERB_CANCEL}}})

	spec.Dependencies = &rpc.Dependencies{Any: true}
	for i := range conditions {
		condition := &rpc.Dependency{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER, JobId: target, Delay: Duration(int64(2*conditions - i))}
		spec.Dependencies.Conditions = append(spec.Dependencies.Conditions, condition)
	}
	var id uint64
	if allocations := testing.AllocsPerRun(1, func() { id = apply(submit).Id }); allocations > 50*conditions {
		t.Errorf("a job with %d conditions took %.0f allocations", conditions, allocations)
	}
	if got := s.Job(id).NotBefore; got != conditions+2 {
		t.Errorf("the job waits until %d, which is not the end of its shortest delay", got)
	}
}
