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

func offer(nonce string, remaining time.Duration, fences bool) *wire.Offer {
	return &wire.Offer{Nonce: []byte(nonce), Epoch: 3, Length: durationpb.New(60), Remaining: durationpb.New(remaining), Fences: fences}
}

func TestAMajorityOfEachSetMustVouch(t *testing.T) {
	tenure := newTenure(&wire.Witnesses{Recorded: set("a", "b", "c"), Proposed: set("c", "d")})
	for _, remaining := range []time.Duration{50, 0} {
		if _, plea := tenure.offered("k", offer("x", remaining, true)); plea != nil {
			t.Errorf("asked the witnesses with %d of 60 left", remaining)
		}
	}
	_, plea := tenure.offered("k", offer("n", 40, true))
	for _, c := range []struct {
		witness string
		word    *wire.Testimony
	}{
		{"a", plea},
		{"a", plea},
		{"stranger", plea},
		{"b", plea},
		{"c", plea},
		{"d", &wire.Testimony{Nonce: []byte("other"), Epoch: 3}},
		{"d", &wire.Testimony{Nonce: []byte("n"), Epoch: 2}},
	} {
		if _, grant := tenure.vouched(peer.Witness{Name: c.witness}, c.word); grant != nil {
			t.Fatalf("granted on %s's word %v", c.witness, c.word)
		}
	}
	if to, grant := tenure.vouched(peer.Witness{Name: "d"}, plea); to != "k" || !grant.GetWitnessed() || string(grant.GetNonces()) != "n" {
		t.Errorf("got %v for %q", grant, to)
	}

	alone := newTenure(nil)
	_, plea = alone.offered("k", offer("n", 40, false))
	if _, grant := alone.vouched(peer.Witness{Name: "stranger"}, plea); grant != nil {
		t.Error("a node without witnesses took a stranger's word")
	}
}

func TestWitnessesAreAskedForOnlyWhenEveryKeeperFences(t *testing.T) {
	tenure := newTenure(&wire.Witnesses{Proposed: set("a")})
	tenure.offered("new", offer("1", 50, true))
	renewal, _ := tenure.offered("old", offer("2", 50, false))
	if tenure.request() != nil || string(renewal.GetNonce()) != "12" {
		t.Fatalf("asked too soon, or renews with %v", renewal)
	}
	tenure.offered("old", offer("3", 50, true))
	if tenure.request() == nil || tenure.request() != nil || tenure.wants(set("b")) {
		t.Fatal("want one request, and one change at a time")
	}
	if tenure.record(set("a")); tenure.proposed != nil || tenure.wants(set("a")) || !tenure.wants(set("b")) {
		t.Error("the confirmation did not end the change")
	}
}

func TestWitnessKnowsHowLongItHasBeenQuiet(t *testing.T) {
	w := newWitness(100)
	w.led(110, 30)
	if w.vouch("a", 119) || !w.vouch("b", 120) {
		t.Error("want no vouching until a third of a lease has passed unconfirmed")
	}
	quiet := w.answer(&peer.WitnessQuery{Nodes: []string{"a", "b"}}, 125).GetQuiet()
	if quiet[0].AsDuration() != 25 || quiet[1].AsDuration() != 5 {
		t.Errorf("got %v", quiet)
	}
}

func TestLedgerRunsAgainOnlyWhatSurelyNeverBegan(t *testing.T) {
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
		l := newLedger()
		settle := func(keeper string) orders {
			return l.settle(situation{connected: true, keeper: keeper, plan: func(*peer.AttemptId, *peer.Launch) *wire.Plan {
				return &wire.Plan{Script: &wire.Script{}}
			}})
		}
		l.fromLeader(&peer.SessionResponse{
			Welcome: &peer.Welcome{Attempts: []*peer.AttemptId{id}}, Assignments: []*peer.Assignment{{Id: id, Launch: &peer.Launch{}}},
		})
		if len(settle("").requests) != 0 || len(settle("first").requests["first"].GetOrders()) != 1 || len(settle("first").requests) != 0 {
			t.Fatalf("%s: want one order, once a keeper is ready", name)
		}
		l.buried("first", c.records, c.damaged)
		o := settle("second")
		plan := o.requests["second"].GetOrders()[0].GetPlan()
		if runs := plan.GetScript() != nil; runs != c.runs || runs == (plan.GetEnded() != nil) || slices.Contains(o.discard, "first") != c.runs {
			t.Errorf("%s: got plan %v, discarding %v", name, plan, o.discard)
		}
		l.fromKeeper("second", &wire.News{Reports: []*peer.Report{intent.GetReport()}})
		l.fromLeader(&peer.SessionResponse{Released: []*peer.AttemptId{id}})
		if settle("second"); len(l.entries)+len(l.graves) != 0 {
			t.Errorf("%s: after the release there remain %v and %v", name, l.entries, l.graves)
		}
	}
}

type deafHost struct{ Host }

func (deafHost) TellKeeper(string, *wire.Request) {}

func TestAKeeperThatStopsAnsweringDrainsTheNode(t *testing.T) {
	n := New(new(clockedHost), nil, nil, slog.New(slog.DiscardHandler))
	k := &keepers{node: n, silent: map[string]silence{"k": {}}}
	// Neither one long pause of the agent's own nor a few quick renewals is evidence.
	for _, now := range []time.Duration{time.Second, time.Hour} {
		k.askOffers(now)
	}
	k.silent["k"] = silence{}
	for second := range 60 {
		k.askOffers(2*time.Hour + time.Duration(second)*time.Second)
	}
	if n.drainFor != "" {
		t.Fatalf("drained too soon: %s", n.drainFor)
	}
	if k.askOffers(2*time.Hour + time.Minute); n.drainFor == "" {
		t.Error("not drained")
	}
}

// clockedHost is a host whose uptime a test sets.
type clockedHost struct {
	deafHost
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
			if n.drainFor != reason {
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
	deafHost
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
		news   *wire.News
		want   uint64
	}{
		{"a", &wire.News{Hello: new(wire.Hello), Offer: &wire.Offer{Revision: 5}}, 0},
		{"b", &wire.News{Hello: new(wire.Hello), Offer: &wire.Offer{Revision: 3}}, 3},
		{"a", &wire.News{Offer: &wire.Offer{Revision: 5}}, 3},
		{"b", &wire.News{Offer: &wire.Offer{Revision: 5}}, 5},
	} {
		if n.FromKeeper(c.keeper, c.news); host.renewal.GetRevision() != c.want {
			t.Errorf("after %v from %s: renews with %v, want revision %d", c.news, c.keeper, host.renewal, c.want)
		}
	}
}
