package fsm

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

func TestSelectingByOwnerAgreesWithAWalkOverAllJobs(t *testing.T) {
	random, s := testseed.Rand(t), founded()
	// Users share names and uids, and some names are another user's uid.
	names := []string{"alice", "bob", "1", "7", "007"}
	for range 400 {
		owner := &rpc.User{Uid: random.Uint32N(12), Name: names[random.IntN(len(names))]}
		submit := &Submit{Spec: new(rpc.JobSpec), Owner: owner, Script: NewBlob(nil), Environment: NewBlob(nil)}
		s.Apply(s.Index()+1, 1, &Command{Op: &Command_Submit{submit}})
		if gone := s.Job(random.Uint64N(s.NextJobID())); gone != nil {
			s.storeJob(gone, nil)
		}

		var users []string
		for range 1 + random.IntN(5) {
			users = append(users, append(names, "0", "11", "nobody")[random.IntN(len(names)+3)])
		}
		from := random.Uint64N(s.NextJobID())
		var got, want []uint64
		for match := range s.Select(&rpc.JobFilter{Users: users}, from) {
			got = append(got, match.Job.Id)
		}
		for id, job := range s.jobs.From(from) {
			if slices.Contains(users, job.Owner.Name) || slices.Contains(users, fmt.Sprint(job.Owner.Uid)) {
				want = append(want, id)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("from %d on, %v have %v, not %v", from, users, want, got)
		}

		// Select passes the index by for users who own much of the queue, so it is also asked directly.
		var indexed []uint64
		for job := range s.mergeRuns(s.runsOf(users), from) {
			if matcher(&rpc.JobFilter{Users: users})(job) {
				indexed = append(indexed, job.Id)
			}
		}
		if !slices.Equal(indexed, want) {
			t.Fatalf("from %d on, the index gives %v the jobs %v, not %v", from, users, indexed, want)
		}
	}
	restored(t, s)
}
