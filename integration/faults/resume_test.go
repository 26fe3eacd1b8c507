//go:build faults

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// With the default node_timeout, no lease runs out within a test's patience.
const resumingDocument = `
confine: false
fence_program: /home/power-off
partitions: [{name: train, exclusive: true, spares: 1}]
`

// verdictTime is well past the time in which a node is found lost and fenced.
const verdictTime = 14 * time.Second

// training is a site that is full: a job with auto_resume has three nodes, the fourth is a spare, and jobs wait.
type training struct {
	*site
	job      uint64
	answered map[string]bool // runs of the fence program
}

func newTraining(t testing.TB, moreKeys string) *training {
	t.Helper()
	s := &training{site: newSite(t), answered: map[string]bool{}}
	if err := os.WriteFile(s.path("cluster.yaml"), []byte(resumingDocument+moreKeys), 0o600); err != nil {
		t.Fatal(err)
	}
	s.controllers[0].Run("/home/bin/quorate config apply /home/cluster.yaml")
	s.awaitWitnesses()
	for i := range 4 {
		request := jobRequest(fmt.Sprint("job", i), "3600", "0")
		if i == 0 {
			request.Spec.AutoResume, request.Spec.Resources.MinNodes = true, 3
		}
		response, err := persist(t.Context(), func() (*rpc.SubmitJobResponse, error) { return s.login.client.SubmitJob(t.Context(), request) })
		if err != nil {
			t.Fatal(err)
		}
		if i == 0 {
			s.job = response.JobId
			s.awaitAttempt(1)
		}
	}
	return s
}

func (s *training) describe() (job *rpc.Job) {
	s.t.Helper()
	harness.Await(s.t, "the job's record", func() bool {
		response, err := s.login.client.ListJobs(s.t.Context(), &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: s.job}}}, Details: true})
		if err == nil {
			job = response.Jobs[0]
		}
		return err == nil
	})
	return job
}

// awaitAttempt waits until an attempt's script runs, and returns its nodes. No other job may have started, and no attempt have overlapped another.
func (s *training) awaitAttempt(number int) (nodes []*host) {
	s.t.Helper()
	s.awaitFile("evidence")
	harness.Await(s.t, fmt.Sprint("attempt ", number), func() bool { return s.readEvidence()[attemptID{s.job, uint32(number)}] != nil })
	job := s.describe()
	if len(s.readEvidence()) != number || len(job.Attempts) != number || job.State != rpc.JobState_JOB_STATE_RUNNING {
		s.t.Fatalf("only %d attempts of job %d should have run, and these have: %v\n%v", number, s.job, s.readEvidence(), job)
	}
	for _, allocation := range job.Attempts[number-1].Allocations {
		nodes = append(nodes, s.nodes[slices.IndexFunc(s.nodes, func(h *host) bool { return h.Name == allocation.Node })])
	}
	return nodes
}

// cutPower ends a host's processes, so that it does not even close its connections.
func (s *training) cutPower(h *host) {
	s.network.Partition(h.Host)
	h.Try("kill -KILL -1")
}

// newRuns returns the runs of the fence program that have not been returned before.
func (s *training) newRuns() (runs []string) {
	asked, _ := filepath.Glob(s.path("fence.*.asked")) // The pattern is valid.
	for _, file := range asked {
		if run := strings.TrimSuffix(filepath.Base(file), ".asked"); !s.answered[run] {
			s.answered[run], runs = true, append(runs, run)
		}
	}
	return runs
}

// awaitFence waits for one more run of the fence program, which must be for this node.
func (s *training) awaitFence(h *host) string {
	s.t.Helper()
	var runs []string
	harness.Await(s.t, "the fence program to run", func() bool {
		runs = s.newRuns()
		return len(runs) > 0
	})
	if node := s.login.Run("cat /home/" + runs[0] + ".asked"); len(runs) > 1 || node != h.Name {
		s.t.Fatalf("only %s should be fenced, and there are the runs %v, of which the first is for %s", h.Name, runs, node)
	}
	return runs[0]
}

func (s *training) answer(run string, status int) {
	s.login.Run(fmt.Sprintf("echo %d >/home/%s.status", status, run))
}

func (s *training) awaitOutput(command, want string) {
	s.t.Helper()
	harness.Await(s.t, command+" to say "+want, func() bool { return strings.Contains(s.controllers[2].Try("/home/bin/quorate "+command).Stdout, want) })
}

// repair brings a node back that was fenced.
func (s *training) repair(h *host) {
	s.t.Helper()
	s.network.Partition()
	h.start()
	harness.Await(s.t, h.Name+" to be back", func() bool {
		// The next look shows whether it worked.
		_, _ = s.login.client.UpdateNodes(s.t.Context(), &rpc.UpdateNodesRequest{Nodes: h.Name, Action: rpc.NodeAction_NODE_ACTION_RESUME})
		return s.whole()
	})
}

// loseEachNode cuts the power of the job's first node, then of its second and of its third, and returns how long each resumption took.
func (s *training) loseEachNode() (took []time.Duration) {
	s.t.Helper()
	nodes := s.awaitAttempt(1)
	for position := range 3 {
		lost, began := nodes[position], time.Now()
		s.cutPower(lost)
		s.answer(s.awaitFence(lost), 0)
		nodes = s.awaitAttempt(position + 2)
		took = append(took, s.readEvidence()[attemptID{s.job, uint32(position + 2)}].start.Sub(began))
		if len(nodes) != 3 || slices.Contains(nodes, lost) {
			s.t.Fatalf("the job should have every node but %s: %v", lost.Name, s.describe())
		}
		s.repair(lost)
		s.awaitOutput("why --node "+lost.Name, "It is a spare")
	}
	return took
}

func TestAJobResumesOnASpareWhicheverNodeItLoses(t *testing.T) {
	t.Parallel()
	s := newTraining(t, "")
	t.Log("it ran again after", s.loseEachNode())
	if counts := harness.RequeueCounts(s.describe()); counts != "node_failure=3" {
		t.Errorf("the job's counters are %s", counts)
	}
	if audit := s.controllers[0].Run("/home/bin/quorate audit"); strings.Count(audit, "BeginFence") != 3 || strings.Count(audit, "the node is off") != 3 {
		t.Errorf("the audit record should have three runs:\n%s", audit)
	}
}

// BenchmarkResume reports the time from a power cut until the script of the next attempt runs.
func BenchmarkResume(b *testing.B) {
	took := newTraining(b, "").loseEachNode()
	for i, name := range []string{"first", "second", "third"} {
		b.ReportMetric(took[i].Seconds(), "s/"+name)
	}
	if slices.Max(took) > 20*time.Second {
		b.Errorf("it should take at most 20s, and took %v", took)
	}
}

func TestAFenceThatFailsOrHangsProvesNothing(t *testing.T) {
	t.Parallel()
	s := newTraining(t, "fence_timeout: 3s")
	nodes := s.awaitAttempt(1)
	for i, failure := range []string{`exit status 1: "the switch says 1"`, "no result within 3s"} {
		s.network.Partition(nodes[i].Host)
		if run := s.awaitFence(nodes[i]); i == 0 {
			s.answer(run, 1)
		}
		s.awaitOutput(fmt.Sprint("why ", s.job), "The fence program failed for "+nodes[i].Name+": "+failure)
		s.network.Partition()
		s.awaitWhole()
		s.awaitAttempt(1)
	}
	if left := s.leader().Try("grep -l 'power-of[f]' /proc/[0-9]*/cmdline").Stdout; left != "" {
		t.Errorf("the program that hung still runs: %s", left)
	}
}

func TestTheLeaseDecidesAfterAFenceHasFailed(t *testing.T) {
	t.Parallel()
	s := newTraining(t, "node_timeout: 30s")
	lost := s.awaitAttempt(1)[1]
	s.network.Partition(lost.Host)
	s.answer(s.awaitFence(lost), 1)
	if nodes := s.awaitAttempt(2); slices.Contains(nodes, lost) || len(s.newRuns()) > 0 {
		t.Errorf("the job should resume without %s, and without another run of the program: %v", lost.Name, s.describe())
	}
}

func TestAFenceThatSucceedsAfterItsLeaderHasGoneCountsForNothing(t *testing.T) {
	t.Parallel()
	s := newTraining(t, "")
	lost := s.awaitAttempt(1)[2]
	s.network.Partition(lost.Host)
	late, deposed := s.awaitFence(lost), s.leader()
	deposed.signal("STOP")
	second := s.awaitFence(lost)

	// The node comes back, and then both runs say that it is off.
	s.network.Partition()
	harness.Await(t, lost.Name+" to respond", func() bool {
		response, _ := s.login.client.ListNodes(t.Context(), &rpc.ListNodesRequest{Nodes: lost.Name}) // A failure lists none.
		return len(response.GetNodes()) == 1 && response.Nodes[0].Responding
	})
	s.answer(late, 0)
	deposed.signal("CONT")
	s.answer(second, 0)
	s.awaitWhole()
	s.awaitAttempt(1)

	// A successor finishes what a leader that died has begun.
	s.cutPower(lost)
	late, deposed = s.awaitFence(lost), s.leader()
	deposed.signal("KILL")
	second = s.awaitFence(lost)
	s.answer(late, 0)
	s.awaitAttempt(1)
	s.answer(second, 0)
	s.awaitAttempt(2)
}

func TestNothingIsFencedForARestartOrByALeaderThatIsCutOff(t *testing.T) {
	t.Parallel()
	s := newTraining(t, "")
	nodes := s.awaitAttempt(1)
	undisturbed := func(what string) {
		t.Helper()
		s.awaitWhole()
		if runs := s.newRuns(); len(runs) > 0 {
			t.Fatalf("the fence program ran when %s: %v", what, runs)
		}
		s.awaitAttempt(1)
	}

	nodes[1].signal("TERM")
	time.Sleep(verdictTime)
	nodes[1].start()
	undisturbed("an agent stayed away")

	s.controllers[0].Run("/home/bin/quorate upgrade --force")
	undisturbed("every daemon restarted")

	s.network.Partition(s.controllers[0].Host, s.controllers[1].Host, s.controllers[2].Host)
	time.Sleep(verdictTime)
	s.network.Partition()
	undisturbed("the controllers were cut off")
}
