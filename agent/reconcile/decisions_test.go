package reconcile

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

func set(names ...string) *peer.WitnessSet { return &peer.WitnessSet{Names: names} }

func request(nonce string, remaining time.Duration, fences bool) *wire.LeaseRequest {
	return &wire.LeaseRequest{Nonce: []byte(nonce), Epoch: 3, Length: durationpb.New(60), Remaining: durationpb.New(remaining), Fences: fences}
}

func TestAMajorityOfEachSetMustVouch(t *testing.T) {
	renewer := newRenewer(&wire.Witnesses{Recorded: set("a", "b", "c"), Proposed: set("c", "d")})
	for _, remaining := range []time.Duration{50, 0} {
		if _, toWitnesses := renewer.requested("k", request("x", remaining, true)); toWitnesses != nil {
			t.Errorf("asked the witnesses with %d of 60 left", remaining)
		}
	}
	_, toWitnesses := renewer.requested("k", request("n", 40, true))
	for _, c := range []struct {
		witness string
		message *wire.WitnessMessage
	}{
		{"a", toWitnesses},
		{"a", toWitnesses},
		{"stranger", toWitnesses},
		{"b", toWitnesses},
		{"c", toWitnesses},
		{"d", &wire.WitnessMessage{Nonce: []byte("other"), Epoch: 3}},
		{"d", &wire.WitnessMessage{Nonce: []byte("n"), Epoch: 2}},
	} {
		if _, grant := renewer.vouched(peer.Witness{Name: c.witness}, c.message); grant != nil {
			t.Fatalf("granted on %s's word %v", c.witness, c.message)
		}
	}
	if to, grant := renewer.vouched(peer.Witness{Name: "d"}, toWitnesses); to != "k" || !grant.GetWitnessed() || string(grant.GetNonces()) != "n" {
		t.Errorf("got %v for %q", grant, to)
	}

	alone := newRenewer(nil)
	_, toWitnesses = alone.requested("k", request("n", 40, false))
	if _, grant := alone.vouched(peer.Witness{Name: "stranger"}, toWitnesses); grant != nil {
		t.Error("a node without witnesses took a stranger's word")
	}
}

func TestWitnessesAreAskedForOnlyWhenEveryKeeperFences(t *testing.T) {
	renewer := newRenewer(&wire.Witnesses{Proposed: set("a")})
	renewer.requested("new", request("1", 50, true))
	renewal, _ := renewer.requested("old", request("2", 50, false))
	if renewer.proposal() != nil || string(renewal.GetNonce()) != "12" {
		t.Fatalf("asked too soon, or renews with %v", renewal)
	}
	renewer.requested("old", request("3", 50, true))
	if renewer.proposal() == nil || renewer.proposal() != nil || renewer.wants(set("b")) {
		t.Fatal("want one request, and one change at a time")
	}
	renewer.record(set("a"))
	if renewer.proposed != nil || renewer.wants(set("a")) || !renewer.wants(set("b")) {
		t.Error("the confirmation did not end the change")
	}
}

func TestWitnessKnowsHowLongItHasBeenQuiet(t *testing.T) {
	w := newWitness(100)
	w.leaderConfirmed(110, 30)
	if w.vouch("a", 119) || !w.vouch("b", 120) {
		t.Error("want no vouching until a third of a lease has passed unconfirmed")
	}
	quiet := w.answer(&peer.WitnessQuery{Nodes: []string{"a", "b"}}, 125).GetQuiet()
	if quiet[0].AsDuration() != 25 || quiet[1].AsDuration() != 5 {
		t.Errorf("got %v", quiet)
	}
}

func TestOnlyAnAttemptThatSurelyNeverBeganIsStarted(t *testing.T) {
	id := &peer.AttemptId{JobId: 1, Attempt: 1}
	intent := &wire.Record{Report: &peer.Report{Id: id, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_LOST}}
	for name, c := range map[string]struct {
		records []*wire.Record
		damaged bool
		runs    bool
	}{
		"no record":       {nil, false, true},
		"a record":        {[]*wire.Record{intent}, false, false},
		"damaged journal": {nil, true, false},
	} {
		l := newAttemptTable()
		reconcile := func(keeper string) actions {
			return l.reconcile(conditions{connected: true, keeper: keeper, plan: func(*peer.AttemptId, *peer.Launch) *wire.Plan {
				return &wire.Plan{Script: &wire.Script{}}
			}})
		}
		l.fromLeader(&peer.SessionResponse{
			Welcome: &peer.Welcome{Attempts: []*peer.AttemptId{id}}, Assignments: []*peer.Assignment{{Id: id, Launch: &peer.Launch{}}},
		})
		if len(reconcile("").requests) != 0 || len(reconcile("first").requests["first"].GetOrders()) != 1 || len(reconcile("first").requests) != 0 {
			t.Fatalf("%s: want one order, once a keeper is ready", name)
		}
		l.cleanedUp("first", c.records, c.damaged)
		o := reconcile("second")
		plan := o.requests["second"].GetOrders()[0].GetPlan()
		runs := plan.GetScript() != nil
		if runs != c.runs || runs == (plan.GetEnded() != nil) || slices.Contains(o.discard, "first") != c.runs {
			t.Errorf("%s: got plan %v, discarding %v", name, plan, o.discard)
		}
		l.fromKeeper("second", &wire.Update{Reports: []*peer.Report{intent.GetReport()}})
		l.fromLeader(&peer.SessionResponse{Released: []*peer.AttemptId{id}})
		reconcile("second")
		if len(l.entries)+len(l.journals) != 0 {
			t.Errorf("%s: after the release there remain %v and %v", name, l.entries, l.journals)
		}
	}
}

type stubHost struct{ Host }

func (stubHost) TellKeeper(string, *wire.Request) {}

func TestAKeeperThatStopsAnsweringDrainsTheNode(t *testing.T) {
	n := New(new(clockedHost), nil, nil, slog.New(slog.DiscardHandler))
	k := &keepers{node: n, silent: map[string]silence{"k": {}}}
	// Neither one long pause of the agent's own nor a few quick renewals is evidence.
	for _, now := range []time.Duration{time.Second, time.Hour} {
		k.askToRenew(now)
	}
	k.silent["k"] = silence{}
	for second := range 60 {
		k.askToRenew(2*time.Hour + time.Duration(second)*time.Second)
	}
	if n.drainReason != "" {
		t.Fatalf("drained too soon: %s", n.drainReason)
	}
	k.askToRenew(2*time.Hour + time.Minute)
	if n.drainReason == "" {
		t.Error("not drained")
	}
}

// clockedHost is a host whose uptime a test sets.
type clockedHost struct {
	stubHost
	uptime time.Duration
}

func (h *clockedHost) Uptime() time.Duration { return h.uptime }

func TestALastingReasonToDrainIsRepeatedButSeldomLogged(t *testing.T) {
	var log strings.Builder
	host := new(clockedHost)
	n := New(host, nil, nil, slog.New(slog.NewTextHandler(&log, nil)))
	for ; host.uptime < 2*drainLogPause; host.uptime += 2 * time.Second {
		for _, reason := range []string{"no disk", "no GPU"} {
			n.Drain(reason)
			if n.drainReason != reason {
				t.Fatalf("after %v it does not ask for %q", host.uptime, reason)
			}
		}
	}
	if disk, gpu := strings.Count(log.String(), "no disk"), strings.Count(log.String(), "no GPU"); disk != 2 || gpu != 2 {
		t.Errorf("the reasons were logged %d and %d times", disk, gpu)
	}
}

// recorder is a host that keeps the last renewal.
type recorder struct {
	stubHost
	renewal *peer.Renewal
}

func (*recorder) Uptime() time.Duration { return time.Hour }

func (*recorder) Current(*wire.Hello) bool { return true }

func (r *recorder) TellLeader(request *peer.SessionRequest) { r.renewal = request.GetRenewal() }

func TestARenewalSpeaksForTheKeeperWithTheOldestLease(t *testing.T) {
	host := new(recorder)
	n := New(host, nil, []string{"a", "b"}, slog.New(slog.DiscardHandler))
	for _, c := range []struct {
		keeper string
		update *wire.Update
		want   uint64
	}{
		{"a", &wire.Update{Hello: new(wire.Hello), LeaseRequest: &wire.LeaseRequest{Revision: 5}}, 0},
		{"b", &wire.Update{Hello: new(wire.Hello), LeaseRequest: &wire.LeaseRequest{Revision: 3}}, 3},
		{"a", &wire.Update{LeaseRequest: &wire.LeaseRequest{Revision: 5}}, 3},
		{"b", &wire.Update{LeaseRequest: &wire.LeaseRequest{Revision: 5}}, 5},
	} {
		n.FromKeeper(c.keeper, c.update)
		if host.renewal.GetRevision() != c.want {
			t.Errorf("after %v from %s: renews with %v, want revision %d", c.update, c.keeper, host.renewal, c.want)
		}
	}
}
