package api

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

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
