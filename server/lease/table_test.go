package lease

import (
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

const length = 3 * time.Second

// cluster returns a state whose node "n" has these witnesses.
func cluster(witnesses ...string) *fsm.State {
	s := fsm.New()
	for i, cmd := range []*fsm.Command{
		{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: 1, Config: &rpc.Config{NodeTimeout: durationpb.New(length)}}}},
		{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: "n", Hello: new(peer.Hello)}}},
		{Op: &fsm.Command_SetWitnesses{SetWitnesses: &fsm.SetWitnesses{Node: "n", Witnesses: witnesses}}},
	} {
		s.Apply(uint64(i+1), 1, cmd)
	}
	return s
}

func answer(query *peer.WitnessQuery, quiet time.Duration) *peer.WitnessAnswer {
	return &peer.WitnessAnswer{Nonce: query.Nonce, Quiet: []*durationpb.Duration{durationpb.New(quiet)}}
}

func TestGivingUpTakesALeaseAMarginAndAMajority(t *testing.T) {
	view, table := cluster("a", "b", "c"), NewTable()
	if queries := table.Query(view, 3900*time.Millisecond); len(queries) > 0 {
		t.Fatalf("asked within the margin: %v", queries)
	}
	now := 4 * time.Second
	queries := table.Query(view, now)
	for _, heard := range []struct {
		what, witness string
		quiet         time.Duration
		givesUp       bool
	}{
		{"one of three", "a", time.Hour, false},
		{"the same one again", "a", time.Hour, false},
		{"a stranger", "x", time.Hour, false},
		{"one that vouched lately", "b", length, false},
		{"a second", "c", time.Hour, true},
	} {
		if giveUps := table.RecordAnswer(peer.Witness{Name: heard.witness}, answer(queries["a"], heard.quiet), now); (len(giveUps) == 1) != heard.givesUp {
			t.Fatalf("after %s: %v", heard.what, giveUps)
		}
	}
	if table.Confirm("n", now) {
		t.Error("an expired node was confirmed")
	}
	table.ClearExpired("n", now)
	if !table.Confirm("n", now) {
		t.Error("a node was not confirmed after its give-up was applied")
	}
}

// Witness a answers and then vouches together with c, while b, which vouched just before the question,
// answers a whole window later. At no time was a majority quiet.
func TestLateAnswerMustReachBackToTheQuestion(t *testing.T) {
	view, table := cluster("a", "b", "c"), NewTable()
	asked, window := time.Minute, 4*time.Second
	query := table.Query(view, asked)["a"]
	table.RecordAnswer(peer.Witness{Name: "a"}, answer(query, time.Minute), asked)
	if giveUps := table.RecordAnswer(peer.Witness{Name: "b"}, answer(query, window+time.Second), asked+window); len(giveUps) > 0 {
		t.Errorf("expired: %v", giveUps)
	}
}

func TestRenewalVoidsEarlierQuestions(t *testing.T) {
	view, table := cluster("a"), NewTable()
	query := table.Query(view, time.Minute)["a"]
	table.Confirm("n", time.Minute+time.Second)
	if giveUps := table.RecordAnswer(peer.Witness{Name: "a"}, answer(query, time.Hour), time.Minute+10*time.Second); len(giveUps) > 0 {
		t.Errorf("expired: %v", giveUps)
	}
}

func TestAHostThatTookAWitnessesNameDoesNotSpeakForIt(t *testing.T) {
	view, table := cluster(), NewTable()
	view.Apply(4, 1, &fsm.Command{Op: &fsm.Command_SetWitnesses{SetWitnesses: &fsm.SetWitnesses{Node: "n", Witnesses: []string{"a"}, Addresses: []string{"here"}}}})
	for _, address := range []string{"elsewhere", "here"} {
		query := table.Query(view, time.Hour)["a"]
		giveUps := table.RecordAnswer(peer.Witness{Name: "a", Address: address}, answer(query, time.Hour), time.Hour)
		if (len(giveUps) == 1) != (address == "here") {
			t.Errorf("the word of the agent %s gave %v", address, giveUps)
		}
	}
}

func TestNodeWithoutWitnessesIsNeverGivenUp(t *testing.T) {
	if queries := NewTable().Query(cluster(), time.Hour); len(queries) > 0 {
		t.Errorf("asked %v", queries)
	}
}

// world is a keeper, its witnesses and a leader, joined by links that delay and drop messages.
type world struct {
	random    *rand.Rand
	now       time.Duration
	inFlight  map[time.Duration][]func()
	expiry    time.Duration            // of the keeper's lease
	vouched   map[string]time.Duration // when each witness last did
	reachable map[string]bool          // by link
}

const step = 100 * time.Millisecond

// send delivers over a link that is up, usually soon and sometimes after several leases.
func (w *world) send(link string, deliver func()) {
	delay := 1 + w.random.IntN(3)
	if w.random.IntN(5) == 0 {
		delay += w.random.IntN(100)
	}
	at := w.now + time.Duration(delay)*step
	if w.reachable[link] {
		w.inFlight[at] = append(w.inFlight[at], deliver)
	}
}

func (w *world) askForRenewal(table *Table, witnesses []string) {
	asked, votes := w.now, 0
	w.send("leader", func() {
		if table.Confirm("n", w.now) {
			w.send("leader", func() { w.expiry = max(w.expiry, asked+length) })
		}
	})
	for _, witness := range witnesses {
		w.send("node-"+witness, func() {
			w.vouched[witness] = w.now
			w.send("node-"+witness, func() {
				votes++
				if votes > len(witnesses)/2 && w.now < w.expiry {
					w.expiry = max(w.expiry, asked+length)
				}
			})
		})
	}
}

// TestNoLeaseOutlivesAGiveUp lets witnesses vouch even while they answer the leader, which real ones
// do not, since safety must not rest on that.
func TestNoLeaseOutlivesAGiveUp(t *testing.T) {
	witnesses := []string{"a", "b", "c"}
	links := []string{"leader", "node-a", "node-b", "node-c", "a", "b", "c"}
	view, giveUps := cluster(witnesses...), 0
	for seed := range testseed.Range(t, 3000) {
		table, expired := NewTable(), false
		w := &world{
			random: rand.New(rand.NewPCG(seed, 0)), expiry: length,
			inFlight: map[time.Duration][]func(){}, vouched: map[string]time.Duration{}, reachable: map[string]bool{},
		}
		for ; w.now < 40*time.Second; w.now += step {
			if w.now == 0 || w.random.IntN(20) == 0 {
				for _, link := range links {
					w.reachable[link] = w.random.IntN(3) > 0 && (link != "leader" || w.random.IntN(6) == 0)
				}
			}
			if w.now%(5*step) == 0 {
				w.askForRenewal(table, witnesses)
				queries := table.Query(view, w.now)
				for _, witness := range witnesses[:len(queries)] {
					w.send(witness, func() {
						reply := answer(queries[witness], w.now-w.vouched[witness])
						w.send(witness, func() { expired = len(table.RecordAnswer(peer.Witness{Name: witness}, reply, w.now)) > 0 || expired })
					})
				}
			}
			for _, deliver := range w.inFlight[w.now] {
				deliver()
			}
			if expired && w.expiry > w.now-time.Second {
				t.Fatalf("seed %d: at %v the leader gives the node up, but its lease lasts until %v", seed, w.now, w.expiry)
			}
		}
		if expired {
			giveUps++
		}
	}
	if giveUps < 100 {
		t.Errorf("only %d runs gave the node up", giveUps)
	}
}
