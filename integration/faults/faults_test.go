//go:build faults

package faults

import (
	"context"
	"flag"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

var duration = flag.Duration("duration", 90*time.Second, "for how long to cause faults; it goes on until each kind has had its turn")

const diskFull = "The disk of /var/lib/quorate/agent is full"

func TestThePromisesHoldUnderFaults(t *testing.T) {
	s := newSite(t)
	seed := testseed.Or(t, 1) // it picks the workload and the faults
	source := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(stream))) }
	var users sync.WaitGroup
	var submitted map[string]submission
	calls, stop := &history{byJob: map[string][]porcupine.Operation{}}, make(chan struct{})
	halt := sync.OnceFunc(func() { close(stop) })
	t.Cleanup(users.Wait)
	defer halt()
	users.Go(func() { submitted = s.submitJobs(source(1), stop) })
	// A controller's own socket is where a leader that has been cut off would serve a stale read.
	for i, via := range append([]*host{s.login}, s.controllers...) {
		users.Go(func() { calls.call(t, via, source(2+i), stop) })
	}

	n, faults := &nemesis{site: s, random: source(0), mayStop: map[*host]bool{}}, 0
	var order []int // every kind has its turn before any has a second
	for began := time.Now(); (time.Since(began) < *duration || faults < len(faultKinds)) && !t.Failed(); n.heal() {
		rest(stop, time.Duration(n.random.IntN(2000))*time.Millisecond)
		for range 1 + n.random.IntN(2) {
			if len(order) == 0 {
				order = n.random.Perm(len(faultKinds))
			}
			fault := faultKinds[order[0]]
			t.Log(time.Now().Format("15:04:05.000"), fault.name, fault.do(n))
			order, faults = order[1:], faults+1
		}
		rest(stop, time.Duration(500+n.random.IntN(7000))*time.Millisecond) // often past a lease
	}
	halt()
	users.Wait()

	harness.Await(t, "every job to finish", func() bool {
		n.resumeNodes()
		unfinished := &rpc.JobFilter{States: []rpc.JobState{rpc.JobState_JOB_STATE_PENDING, rpc.JobState_JOB_STATE_RUNNING, rpc.JobState_JOB_STATE_COMPLETING}}
		for job, err := range s.login.client.Jobs(t.Context(), &rpc.ListJobsRequest{Filter: unfinished}) {
			if err != nil || !strings.HasPrefix(job.Spec.Name, "register") {
				return false
			}
		}
		return true
	})
	harness.Await(t, "quorate verify to pass", func() bool { return s.login.Try("/home/bin/quorate verify").Code == 0 })
	jobs, requeues := s.audit(submitted)
	calls.check(t)
	t.Logf("seed %d: %d faults, %d jobs, %d requeues, %d calls checked for linearizability", seed, faults, jobs, requeues, calls.calls)
	if jobs == 0 || calls.calls < callsPerJob {
		t.Error("too little was done to show anything")
	}
}

func TestFullDisks(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	cluster := s.login.client
	submit := func(name string, script ...string) uint64 {
		request := jobRequest(name)
		request.Spec.Resources.RequiredNodes, request.Script = "node1", []byte("#!/bin/sh\n"+strings.Join(script, "\n"))
		response, err := persist(ctx, func() (*rpc.SubmitJobResponse, error) { return cluster.SubmitJob(ctx, request) })
		if err != nil {
			t.Fatal(err)
		}
		return response.JobId
	}

	// A leader whose disk fills stops, and the cluster goes on.
	full := s.leader()
	full.fillDisk()
	if _, err := cluster.Wait(ctx, submit("large", "#"+strings.Repeat("x", 3<<20))); err != nil {
		t.Fatal(err)
	}
	full.awaitStop()
	if !full.logHas("cannot write its log; make room") || full.logHas("panic") {
		t.Errorf("%s did not say why it stopped", full.Name)
	}
	full.emptyDisk()
	full.start()
	harness.Await(t, "quorate verify to pass", func() bool { return s.login.Try("/home/bin/quorate verify").Code == 0 })

	// A node whose disk fills drains itself, and keeps a result even while its agent is away.
	node, job := s.nodes[0], submit("gated", harness.Gate("gated"), "exit 7")
	harness.Await(t, "the job to start", func() bool { return node.Try("test -s /home/gated.pid").Code == 0 })
	node.fillDisk()
	harness.Await(t, "the node to drain itself", func() bool {
		response, _ := cluster.ListNodes(ctx, &rpc.ListNodesRequest{Nodes: "node1"})
		return len(response.GetNodes()) == 1 && response.Nodes[0].Drain.GetReason() == diskFull
	})
	node.signal("KILL")
	node.awaitStop()
	node.Run("touch /home/gated.open")
	harness.Await(t, "the job to exit", func() bool { return node.Try("kill -0 $(cat /home/gated.pid)").Code != 0 })
	node.start()
	if outcome, err := cluster.Wait(ctx, job); err != nil || outcome.ExitCode != 7 {
		t.Errorf("the job ended as %v, %v", outcome, err)
	}
}
