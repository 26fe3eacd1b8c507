package api

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// sweeper submits jobs to a state as the API would.
type sweeper struct {
	*testing.T
	state *fsm.State
}

func newSweeper(t *testing.T, version uint32) *sweeper {
	s := &sweeper{t, fsm.New()}
	s.state.Apply(1, 1, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: version, Config: new(rpc.Config)}}})
	return s
}

// environmentOf returns 5 kB of variables. The family is how many of the hundred have a value of that family's own.
func environmentOf(family, seed int) (entries [][]byte) {
	for i := range 100 {
		value := 0
		if i < family {
			value = family
		}
		entries = append(entries, fmt.Appendf(nil, "V%02d=%045d", i, value))
	}
	return slices.Insert(entries, 50, fmt.Appendf(nil, "SEED=%d", seed))
}

// submit returns the size of the job's entry in the log.
func (s *sweeper) submit(uid uint32, spec *rpc.JobSpec, entries [][]byte) int {
	s.Helper()
	packed, _ := packEnvironment(entries)
	owner := &rpc.User{Uid: uid}
	stored := (&environmentSharer{view: s.state, owner: owner}).store(packed, spec)
	submit := &fsm.Submit{Spec: spec, Owner: owner, Script: fsm.NewBlob(nil), Environment: unlessStored(s.state, stored.Base), EnvironmentDiff: stored.Diff}
	cmd := &fsm.Command{Op: &fsm.Command_Submit{Submit: submit}}
	entry, err := s.state.Encode(cmd)
	if err != nil {
		s.Fatal(err)
	}
	result, _ := s.state.Apply(s.state.Index()+1, 1, cmd)
	if got := s.state.Job(result.Id).Environment(); !slices.EqualFunc(got, entries, bytes.Equal) {
		s.Fatalf("job %d has the environment %q", result.Id, got)
	}
	return len(entry)
}

func TestTheLogHoldsASweepsEnvironmentOnce(t *testing.T) {
	// Each number is the family of one job. The sweeps follow each other, or take turns.
	for _, families := range [][]int{{0}, {0, 0, 0, 0, 0, 20, 20, 20, 20, 20}, {0, 20, 100}} {
		s := newSweeper(t, fsm.Version)
		seen := map[int]int{}
		for seed := range 60 {
			family := families[seed%len(families)]
			size := s.submit(1, new(rpc.JobSpec), environmentOf(family, seed))
			seen[family]++
			if seen[family] > 2 && size > 200 {
				t.Errorf("of the sweeps %v, job %d takes %d bytes of the log", families, seed, size)
			}
		}
	}
}

func TestSomeEnvironmentsAreStoredWhole(t *testing.T) {
	array := &rpc.JobSpec{Array: &rpc.ArraySpec{Tasks: taskset.One(1)}}
	for what, second := range map[string]struct {
		version, uid uint32
		spec         *rpc.JobSpec
	}{
		"at cluster version 1": {1, 1, new(rpc.JobSpec)},
		"of another user":      {fsm.Version, 2, new(rpc.JobSpec)},
		"of an array":          {fsm.Version, 1, array},
	} {
		s := newSweeper(t, second.version)
		s.submit(1, new(rpc.JobSpec), environmentOf(0, 1))
		if size := s.submit(second.uid, second.spec, environmentOf(0, 2)); size < 5000 {
			t.Errorf("an environment %s was stored as a difference", what)
		}
	}
}

// purge cancels a job, and lets enough time pass for it to leave the state.
func (s *sweeper) purge(id uint64) {
	s.Helper()
	apply := func(cmd *fsm.Command) {
		cmd.Time, cmd.Actor = int64(s.state.Index())*int64(time.Hour), &fsm.Actor{Admin: true}
		s.state.Apply(s.state.Index()+1, 1, cmd)
	}
	cancel := &fsm.ControlJobs{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}, Verb: fsm.Verb_VERB_CANCEL}
	apply(&fsm.Command{Op: &fsm.Command_ControlJobs{ControlJobs: cancel}})
	past := s.state.History()
	apply(&fsm.Command{Op: &fsm.Command_ConfirmHistory{ConfirmHistory: &fsm.ConfirmHistory{Through: past.Index, HistoryId: past.ID}}})
	apply(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
	if s.state.Job(id) != nil {
		s.Fatalf("job %d is still in the state", id)
	}
}

func TestAChainOfSimilarJobsDoesNotKeepAnOldJobsVariables(t *testing.T) {
	s := newSweeper(t, fsm.Version)
	secret := []byte("TOKEN=secret")
	s.submit(1, new(rpc.JobSpec), append(environmentOf(0, 1), secret))
	s.submit(1, new(rpc.JobSpec), environmentOf(0, 2))
	s.purge(1)
	s.submit(1, new(rpc.JobSpec), environmentOf(0, 3))
	if size := s.submit(1, new(rpc.JobSpec), environmentOf(0, 4)); size > 200 {
		t.Errorf("the sweep has no new base: a job takes %d bytes of the log", size)
	}
	s.purge(2)

	var snapshot bytes.Buffer
	if err := s.state.Snapshot(&snapshot); err != nil {
		t.Fatal(err)
	}
	if !bytes.Contains(snapshot.Bytes(), []byte("SEED=3")) || bytes.Contains(snapshot.Bytes(), secret) {
		t.Error("the snapshot should have the variables of job 3, and not those of job 1")
	}
}
