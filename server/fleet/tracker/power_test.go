package tracker

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

// poweredSite is the state and its leader on virtual time. Gossip finds every node dead, and programs end at once.
type poweredSite struct {
	t       *testing.T
	state   *fsm.State
	now     time.Time
	tracker *Tracker
	runs    []string
	failure string // how programs fail, if they do
	hang    bool   // they never end
}

func (s *poweredSite) State() (*fsm.State, <-chan struct{}) { return s.state, nil }

func (s *poweredSite) Read(context.Context) (*fsm.State, error) { return s.state, nil }

func (s *poweredSite) Propose(_ context.Context, cmd *fsm.Command) (*fsm.Result, error) {
	cmd.Time, s.state = s.now.UnixNano(), s.state.Fork()
	result, _ := s.state.Apply(s.state.Index()+1, 1, cmd)
	return result, nil
}

func (*poweredSite) Wake()                       {}
func (*poweredSite) Offer(*peer.SessionResponse) {}
func (*poweredSite) End(error)                   {}

func newPoweredSite(t *testing.T, keys string) *poweredSite {
	t.Helper()
	s := &poweredSite{t: t, state: fsm.New(), now: time.Unix(1e9, 0)}
	parsed, err := config.Parse(fmt.Appendf(nil, `power: {nodes: "c[1-9]", suspend_program: /down, resume_program: /up, %s}`, keys))
	s.check(err)
	s.elect()
	s.check(s.tracker.propose(t.Context(), &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: parsed}}}))
	return s
}

func (s *poweredSite) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// elect begins a new term.
func (s *poweredSite) elect() {
	began := s.now
	s.tracker = New(Options{
		Term: s, Log: slog.New(slog.DiscardHandler), Now: func() time.Duration { return s.now.Sub(began) }, Clock: func() time.Time { return s.now },
		FoundDead: func(string) bool { return true }, FoundAlive: func(string) bool { return false }, Changed: func() {},
		RunProgram: func(run ProgramRun) {
			s.runs = append(s.runs, run.Program+" "+run.Nodes)
			if !s.hang {
				run.Done(s.failure)
			}
		},
	})
}

func (s *poweredSite) powerUp(list string) {
	nodes, err := hostlist.Expand(list)
	s.check(err)
	update := &fsm.UpdateNodes{Nodes: nodes, Action: rpc.NodeAction_NODE_ACTION_POWER_UP}
	s.check(s.tracker.propose(s.t.Context(), &fsm.Command{Actor: &fsm.Actor{Name: "root"}, Op: &fsm.Command_UpdateNodes{UpdateNodes: update}}))
}

// expectAfter lets some time pass, and checks which programs the next reviews run.
func (s *poweredSite) expectAfter(wait time.Duration, runs ...string) {
	s.t.Helper()
	s.now, s.runs = s.now.Add(wait), nil
	for range 2 {
		_, err := s.tracker.Review(s.t.Context())
		s.check(err)
	}
	if !slices.Equal(s.runs, runs) {
		s.t.Fatalf("the programs ran as %q, not %q", s.runs, runs)
	}
}

func TestANewLeaderAllowsANodeItsWholeTimeToCome(t *testing.T) {
	s := newPoweredSite(t, "resume_timeout: 2m, resume_fail_program: /fail")
	s.powerUp("c1")
	s.expectAfter(0, "/up c1")
	s.now = s.now.Add(time.Hour)
	s.elect()
	s.expectAfter(119 * time.Second)
	s.expectAfter(time.Second, "/fail c1")
	if node := s.state.Node("c1"); node.Down == nil || !node.State().Has(fsm.NodePoweredDown) {
		t.Errorf("the node that did not come is {%v}", node)
	}
}

func TestNodesAreWokenAtTheResumeRate(t *testing.T) {
	s := newPoweredSite(t, "resume_rate: 2")
	s.powerUp("c[1-4]")
	s.expectAfter(0, "/up c[1-2]")
	s.expectAfter(29 * time.Second)
	s.expectAfter(2*time.Second, "/up c3")
}

func TestAWokenNodeRespondsBeforeGossipKnowsThatItIsBack(t *testing.T) {
	s := newPoweredSite(t, "")
	s.powerUp("c1")
	s.expectAfter(0, "/up c1")
	hello := &peer.Hello{Hardware: &rpc.Hardware{Cpus: 1}, SpoolId: "s", BootId: "b", Program: release.Program()}
	session, err := s.tracker.Open("c1", hello, s)
	s.check(err)
	_, err = session.Attach()
	s.check(err)
	s.check(session.Register(t.Context()))
	s.expectAfter(gossipGrace - time.Second)
	if !s.state.Node("c1").InService() {
		t.Errorf("the node that has come is {%v}", s.state.Node("c1"))
	}
	s.expectAfter(time.Second)
	if s.state.Node("c1").Responding {
		t.Error("gossip is ignored for good")
	}
}

func TestAnOutageOfTheProviderSetsFewNodesDown(t *testing.T) {
	s := newPoweredSite(t, "")
	s.failure = "outage"
	s.powerUp("c[1-2]")
	s.expectAfter(0, "/up c[1-2]")
	s.powerUp("c[3-9]")
	s.expectAfter(firstResumePause - 1)
	s.expectAfter(1, "/up c3")
	s.expectAfter(2*firstResumePause - 1)
	s.expectAfter(1, "/up c4")
	s.failure = ""
	s.expectAfter(4*firstResumePause, "/up c5", "/up c[6-9]")
}

func TestASlowRunAfterAFailureHoldsTheOthersBackOnlyBriefly(t *testing.T) {
	s := newPoweredSite(t, "")
	s.failure = "outage"
	s.powerUp("c1")
	s.expectAfter(0, "/up c1")
	s.hang = true
	s.powerUp("c[2-4]")
	s.expectAfter(firstResumePause, "/up c2")
	s.expectAfter(probeWait - 1)
	s.expectAfter(1, "/up c[3-4]")
}

func TestACleanUpThatFailsIsTriedAgain(t *testing.T) {
	s := newPoweredSite(t, "idle_time: 1m, resume_timeout: 2m, resume_fail_program: /fail, exclude_states: [down, not_responding]")
	s.powerUp("c1")
	s.expectAfter(0, "/up c1")
	s.failure = "outage"
	s.expectAfter(2*time.Minute, "/fail c1")
	s.expectAfter(time.Minute - 1)
	s.failure = ""
	s.expectAfter(1, "/fail c1")
	s.expectAfter(time.Hour)
}
