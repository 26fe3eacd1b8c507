//go:build faults

package faults

import (
	"fmt"
	"os"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func (s *site) awaitWitnesses() {
	s.t.Helper()
	harness.Await(s.t, "every node to have its witnesses", func() bool {
		response, err := s.login.client.ListNodes(s.t.Context(), new(rpc.ListNodesRequest))
		witnesses := 0
		for _, node := range response.GetNodes() {
			witnesses += len(node.Witnesses)
		}
		return err == nil && witnesses == len(s.nodes)*(len(s.nodes)-1)
	})
}

func (s *site) awaitFile(name string) {
	s.t.Helper()
	harness.Await(s.t, "the file "+name, func() bool {
		_, err := os.Stat(s.path(name))
		return err == nil
	})
}

func TestJobsSurviveAnOutageBehindAFirewallThatDropsUDP(t *testing.T) {
	s := newSite(t)
	s.awaitWitnesses()
	for _, node := range s.nodes {
		node.drop("meta l4proto udp")
	}
	request := jobRequest("outlive")
	request.Script = []byte("#!/bin/sh\ncd /home; touch started; until [ -e outage ]; do sleep 0.1; done; sleep 7; touch survived\n")
	if _, err := persist(t.Context(), func() (*rpc.SubmitJobResponse, error) { return s.login.client.SubmitJob(t.Context(), request) }); err != nil {
		t.Fatal(err)
	}
	s.awaitFile("started")
	for _, controller := range s.controllers {
		controller.signal("KILL")
	}
	s.login.Run("touch /home/outage")
	s.awaitFile("survived")
}

// Gossip finds the node alive all the same, by way of the controllers.
func TestStatusWarnsOfAFirewallBetweenNodes(t *testing.T) {
	s := newSite(t)
	s.awaitWitnesses()
	walled := s.nodes[0]
	walled.drop(fmt.Sprintf("ip saddr { %s, %s }", s.nodes[1].Address, s.nodes[2].Address))
	walled.signal("TERM") // an agent probes when it starts, and then once a minute
	walled.awaitStop()
	walled.start()
	harness.Await(t, "the warning", func() bool {
		status, _ := s.login.client.GetStatus(t.Context(), new(rpc.GetStatusRequest)) // a failure warns of nothing
		return status.GetNodesAtRisk() == walled.Name
	})
}
