package fsm

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/rpc/testseed"
)

// submitAndSplit submits an array, and holds some tasks one by one, which gives each a record.
func submitAndSplit(s *State, owner *rpc.User, spec *rpc.JobSpec, tasks, split uint32) {
	id := s.NextJobID()
	spec.Partitions, spec.Array = []string{"batch"}, &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{Last: tasks - 1, Step: 1}}}
	s.Apply(s.Index()+1, 1, &Command{Op: &Command_Submit{&Submit{Spec: spec, Owner: owner, Script: NewBlob(nil), Environment: NewBlob(nil)}}})
	for task := range split {
		filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id, Tasks: taskset.One(task)}}}
		s.Apply(s.Index()+1, 1, &Command{Actor: &Actor{Admin: true}, Op: &Command_ControlJobs{&ControlJobs{Verb: Verb_VERB_HOLD, Filter: filter}}})
	}
}

func TestASnapshotHoldsWhatJobsShareOnce(t *testing.T) {
	const tasks = 50
	long := strings.Repeat("x", 50_000)
	inGroups := new(rpc.User)
	waits := new(rpc.Dependencies)
	for i := range uint32(2 * LeastShared) {
		inGroups.Groups = append(inGroups.Groups, &rpc.Group{Gid: i, Name: "a group"})
		waits.Conditions = append(waits.Conditions, &rpc.Dependency{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK, JobId: 1})
	}
	for name, c := range map[string]struct {
		owner *rpc.User
		spec  *rpc.JobSpec
	}{
		"arguments":    {new(rpc.User), &rpc.JobSpec{Arguments: [][]byte{[]byte(long)}, SubmitLine: []byte(long)}},
		"host list":    {new(rpc.User), &rpc.JobSpec{Resources: &rpc.Resources{ExcludedNodes: long}, Arguments: [][]byte{[]byte("short")}}},
		"dependencies": {new(rpc.User), &rpc.JobSpec{Dependencies: waits}},
		"groups":       {inGroups, new(rpc.JobSpec)},
	} {
		s := founded()
		submitAndSplit(s, new(rpc.User), new(rpc.JobSpec), 1, 0)
		once := proto.Size(c.spec) + proto.Size(c.owner) + len(waits.Conditions) + tasks*500
		submitAndSplit(s, c.owner, c.spec, tasks, tasks)
		snapshot, back := snapshotOf(t, s), restored(t, s)
		if len(snapshot) > once || back.jobs.Len() != 1+tasks || !bytes.Equal(snapshotOf(t, back), snapshot) {
			t.Errorf("%s: %d bytes, against %d, come back as %d jobs, or not the same", name, len(snapshot), once, back.jobs.Len())
		}
		for job := range s.jobs.Values() {
			other := back.Job(job.Id)
			if job.SpecKey() != other.SpecKey() || !bytes.Equal(job.DependencyStates, other.DependencyStates) {
				t.Fatalf("%s: job %d comes back otherwise", name, job.Id)
			}
		}

		s.header.ClusterVersion = 1
		if size := len(snapshotOf(t, s)); size < tasks*proto.Size(c.spec) {
			t.Errorf("%s: at cluster version 1, %d bytes cannot hold whole records", name, size)
		}
	}
}

func TestAJobWhosePartIsMissingOrAlteredIsRefused(t *testing.T) {
	s := founded()
	submitAndSplit(s, new(rpc.User), &rpc.JobSpec{SubmitLine: make([]byte, LeastShared)}, 1, 0)
	items := s.NewPacker().Pack(s.Archive(s.Job(1)))
	part, archive := items[0].GetShared(), items[1].GetArchive()
	if _, err := new(Unpacker).Unpack(archive); err == nil || CheckArchive(archive, func([]byte) bool { return false }) == nil {
		t.Error("a job is read without its part")
	}
	altered := &SharedPart{Kind: PartKind_PART_KIND_SHAPE, Key: part.Key, Content: part.Content}
	if err := part.Check(); err != nil || altered.Check() == nil {
		t.Errorf("a part of another kind passes, or the part itself does not: %v", err)
	}
}

func TestAWalkResolvesReferencesAsASortDoes(t *testing.T) {
	s := founded()
	for range 3 {
		submitAndSplit(s, new(rpc.User), new(rpc.JobSpec), 6, 3)
		submit := &Submit{Spec: &rpc.JobSpec{Partitions: []string{"batch"}}, Owner: new(rpc.User), Script: NewBlob(nil), Environment: NewBlob(nil)}
		s.Apply(s.Index()+1, 1, &Command{Op: &Command_Submit{submit}})
	}
	ids := rapid.Uint64Range(0, s.NextJobID())
	testseed.Rapid(t)
	rapid.Check(t, func(t *rapid.T) {
		var refs []*rpc.JobRef
		for _, id := range rapid.SliceOfN(ids, 1, 8).Draw(t, "ids") {
			ref := &rpc.JobRef{Id: id}
			if task := rapid.Uint32Range(0, 12).Draw(t, "task"); task < 7 {
				ref.Tasks = []*rpc.TaskRange{{First: task, Last: task + 1, Step: 1}}
			}
			refs = append(refs, ref)
		}
		from := ids.Draw(t, "from")
		resolved := func(mostSorted int) (lines []string) {
			for match := range s.resolveAll(refs, from, mostSorted) {
				lines = append(lines, fmt.Sprint(match.Job.Id, " ", taskset.Format(match.Tasks), " ", match.named))
			}
			return lines
		}
		if walked, sorted := resolved(0), resolved(math.MaxInt); !slices.Equal(walked, sorted) {
			t.Fatalf("a walk gives %q, and a sort %q", walked, sorted)
		}
	})
}
