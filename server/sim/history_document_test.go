package sim

import (
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

func TestAHistoryIsReplayedOnNodesThatOnlyADocumentDescribes(t *testing.T) {
	document, err := config.Parse([]byte(`nodes: [{names: "n[1-2]", cpus: 4}]`))
	if err != nil {
		t.Fatal(err)
	}
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	job := &rpc.Job{
		State: rpc.JobState_JOB_STATE_COMPLETED, Owner: &rpc.User{Name: "ann"}, SubmitTime: fsm.Timestamp(start),
		Spec: &rpc.JobSpec{Account: "hep", Resources: &rpc.Resources{MinNodes: 2, Tasks: 8, Memory: &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: 1000}}},
		Attempts: []*rpc.Attempt{{
			StartTime: fsm.Timestamp(start), EndTime: fsm.Timestamp(start + 100*second), Allocations: []*rpc.Allocation{{Cpus: 8}},
		}},
	}
	later := &rpc.Grant{Account: "hep", Name: "g", Hours: 1, StartTime: fsm.Timestamp(start + 1000*second), EndTime: fsm.Timestamp(start + 2000*second)}
	history := History{Jobs: []*rpc.Job{job, job}, Accounts: &rpc.Accounts{Accounts: []*rpc.Account{{Name: "hep", Parent: "root"}}, Grants: []*rpc.Grant{later}}}
	if _, _, err := history.Trace(); err == nil {
		t.Error("a history without any node gives a trace")
	}
	history.Document = document
	trace, _, err := history.Trace()
	if err != nil {
		t.Fatal(err)
	}
	result, err := Replay(t.Context(), trace, document, func() {})
	if err != nil || result.Jobs != 2 || result.MaxWait != 100*time.Second {
		t.Errorf("%+v, %v", result, err)
	}

	// A grant that was there from the start is used up: its 3,600 billing-seconds cover four jobs of 800.
	later.StartTime, job.TimeLimit = fsm.Timestamp(start), fsm.Duration(100*second)
	job.Spec.Resources.TimeLimit, job.Attempts[0].TimeLimit = job.TimeLimit, job.TimeLimit
	history.Jobs = []*rpc.Job{job, job, job, job, job}
	if trace, _, err = history.Trace(); err != nil {
		t.Fatal(err)
	}
	if result, err = Replay(t.Context(), trace, document, func() {}); err != nil || result.Jobs != 4 {
		t.Errorf("under a grant: %+v, %v", result, err)
	}
}
