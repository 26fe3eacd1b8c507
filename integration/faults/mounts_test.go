//go:build faults

package faults

import (
	"context"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// The jobs' working directory is a link to /home that lies below mountPoint. So a node can lose the
// way to it and keep its programs, its log and the jobs that run already.
const mountPoint, workDir = "/home/mount", "/home/mount/work"

// hideMount leaves the host an empty mountPoint, as a file system that is not mounted does.
func (h *host) hideMount() { h.Run("mount -t tmpfs -o ro hidden " + mountPoint) }

func (h *host) showMount() {
	h.Run("while [ ! -e " + workDir + " ]; do umount -l " + mountPoint + " || exit; done")
}

func TestAHiddenMount(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	cluster := s.login.client
	s.controllers[0].Run("sed '/^blame:/d' /home/cluster.yaml >/home/blame.yaml && /home/bin/quorate config apply /home/blame.yaml")
	runArray := func(name string) rpc.JobState {
		request := jobRequest(name)
		request.Script = []byte("#!/bin/sh\n")
		request.Spec.Array = &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 1, Last: 40, Step: 1}}}
		submitted, err := persist(ctx, func() (*rpc.SubmitJobResponse, error) { return cluster.SubmitJob(ctx, request) })
		if err != nil {
			t.Fatal(err)
		}
		outcome, err := cluster.Wait(ctx, submitted.JobId)
		if err != nil {
			t.Fatal(err)
		}
		return outcome.State
	}
	drains := func() (reasons []string) {
		response, err := persist(ctx, func() (*rpc.ListNodesResponse, error) { return cluster.ListNodes(ctx, new(rpc.ListNodesRequest)) })
		if err != nil {
			t.Fatal(err)
		}
		for _, node := range response.Nodes {
			if node.Drain != nil {
				reasons = append(reasons, node.Name+": "+node.Drain.Reason)
			}
		}
		return reasons
	}

	for _, node := range s.nodes {
		node.hideMount()
	}
	if state := runArray("nowhere"); state != rpc.JobState_JOB_STATE_FAILED || len(drains()) > 0 {
		t.Errorf("with the mount on no node, the array is %v and the drains are %q", state, drains())
	}

	for _, node := range s.nodes[1:] {
		node.showMount()
	}
	state, drained := runArray("elsewhere"), drains()
	if state != rpc.JobState_JOB_STATE_COMPLETED || len(drained) != 1 ||
		!strings.HasPrefix(drained[0], "node1: ") || !strings.Contains(drained[0], "cannot enter the working directory "+workDir) {
		t.Errorf("with the mount on all but node1, the array is %v and the drains are %q", state, drained)
	}
}
