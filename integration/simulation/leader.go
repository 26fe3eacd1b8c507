package simulation

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/fleet/tracker"
	"github.com/quorate/quorate/server/sched"
)

var (
	background = context.Background()
	silent     = slog.New(slog.DiscardHandler)
	errUnknown = errors.New("the outcome is unknown")
)

// longestSleep is the leader's bound on a wait for a time of day.
const longestSleep = 10 * time.Second

// term is one spell of leadership, with the loops that the server runs during it.
type term struct {
	*controller
	process  *process
	number   uint64
	over     bool
	tracker  *tracker.Tracker // set once it takes calls
	tasks    []*task
	watchers []*task // signalled at every change of the state
	dead     map[string]bool
}

func (c *controller) lead(number uint64) *term {
	t := &term{controller: c, process: c.process, number: number, dead: map[string]bool{}}
	c.term = t
	t.duty(func(*task) error {
		view, err := t.Read(background)
		if err == nil && view.ClusterVersion() == 0 {
			beginning := &fsm.Init{ClusterVersion: c.world.firstVersion, Config: c.world.configuration(c.world.lease), Epoch: uint64(t.Now().UnixNano())}
			_, err = t.Propose(background, &fsm.Command{Op: &fsm.Command_Init{Init: beginning}})
		}
		if err == nil {
			t.begin()
		}
		return err
	})
	return t
}

func (t *term) begin() {
	began, review := t.world.now, t.duty(t.review)
	t.tracker = tracker.New(tracker.Options{
		Term: t, Log: silent, Changed: review.signal,
		Now:        func() time.Duration { return t.since(began) },
		FoundDead:  func(node string) bool { return t.dead[node] },
		FoundAlive: func(node string) bool { return !t.dead[node] },
		RunProgram: t.runFence,
	})
	t.watchers = []*task{t.duty(t.schedule), t.duty(t.passTime)}
}

// spawn starts a task that is cancelled with the term.
func (t *term) spawn(body func(*task)) *task {
	started := t.world.spawn(t.process, body)
	started.cancelled, t.tasks = t.over, append(t.tasks, started)
	return started
}

// duty starts a task whose failure ends the term.
func (t *term) duty(body func(*task) error) *task {
	return t.spawn(func(self *task) {
		if body(self) != nil {
			t.end()
		}
	})
}

func (t *term) end() {
	if t.over {
		return
	}
	t.over, t.term = true, nil
	for _, task := range t.tasks {
		task.cancel()
	}
}

func (t *term) notify(effects fsm.Effects) {
	if t.tracker != nil {
		t.tracker.Notify(effects)
	}
	for _, watcher := range t.watchers {
		watcher.signal()
	}
}

// State implements tracker.Term.
func (t *term) State() (*fsm.State, <-chan struct{}) { return t.state, nil }

// Read implements tracker.Term.
func (t *term) Read(context.Context) (*fsm.State, error) {
	_, err := t.submit(nil)
	return t.state, err
}

// Propose implements tracker.Term.
func (t *term) Propose(_ context.Context, cmd *fsm.Command) (*fsm.Result, error) {
	cmd.Time = t.Now().UnixNano()
	if cmd.Actor == nil {
		cmd.Term = t.number
	}
	data, err := t.state.Encode(cmd)
	must(err)
	return t.submit(data)
}

func (t *term) submit(data []byte) (*fsm.Result, error) {
	e := &entry{data: data, proposer: t, waiter: t.world.current}
	t.world.raft.append(e)
	if !e.waiter.await(func() bool { return e.answered }) {
		return nil, errUnknown
	}
	return e.result, nil
}

func (t *term) review(self *task) error {
	for !self.cancelled {
		pause, err := t.tracker.Review(background)
		if err != nil {
			return err
		}
		self.rest(t.actual(pause))
	}
	return nil
}

func (t *term) until(due int64) time.Duration {
	return min(time.Duration(due-t.Now().UnixNano()), longestSleep)
}

func (t *term) schedule(self *task) error {
	var planner sched.Planner
	for !self.cancelled {
		self.signalled = false
		view, now := t.state, t.Now().UnixNano()
		decisions := planner.Plan(view, now)
		if decisions.Schedule == nil {
			if decisions.Wake > now {
				t.world.checkRest(view, now)
				self.rest(t.until(decisions.Wake))
			}
			continue
		}
		self.sleep(t.world.latency()) // the pass takes time, in which the state moves on
		result, err := t.Propose(background, &fsm.Command{Op: &fsm.Command_Schedule{Schedule: decisions.Schedule}})
		if err != nil {
			return err
		}
		planner.Applied(result)
	}
	return nil
}

// passTime commits a Tick when one is due, and now and then finds the history up to date.
func (t *term) passTime(self *task) (err error) {
	for !self.cancelled && err == nil {
		due, history := min(t.state.NextTick(), t.state.UsageSampleDue()), t.state.History()
		switch {
		case due <= t.Now().UnixNano():
			_, err = t.Propose(background, &fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
		case history.Confirmed < history.Index && t.world.chance(0.05):
			confirmation := &fsm.ConfirmHistory{Through: history.Index, HistoryId: history.ID}
			_, err = t.Propose(background, &fsm.Command{Op: &fsm.Command_ConfirmHistory{ConfirmHistory: confirmation}})
		default:
			self.rest(t.until(due))
		}
	}
	return err
}

// gossip comes round to the truth about each node, after a while.
func (t *term) gossip() {
	for _, n := range t.world.nodes {
		if dead := n.agent == nil || !n.agent.runs() || !n.talksWith(t.host); dead != t.dead[n.name] && t.world.chance(0.2) {
			t.dead[n.name] = dead
			t.tracker.Changed()
		}
	}
}

// stream is one session between an agent and a leader. Its methods are the leader's end.
type stream struct {
	agent    *agent
	term     *term
	up, down *pipe

	heard                         time.Duration
	agentPatience, leaderPatience time.Duration

	session  *tracker.Session
	handler  *task
	inbox    []*peer.SessionRequest
	renewer  *task // runs beside the handler while there are renewals
	renewal  *peer.Renewal
	open     bool // it has been welcomed, and has not ended
	updating bool
	handled  bool // the handler has returned
	detached bool
}

func (s *stream) serve(hello *peer.Hello) {
	s.handler = s.term.spawn(func(self *task) {
		defer s.End(nil)
		var err error
		s.session, err = s.term.tracker.Open(s.agent.name, hello, s)
		must(err)
		if !s.attach(self) {
			return
		}
		err = s.session.Register(background)
		if err == nil {
			s.open = true
			s.update()
			s.renew()
		}
		for err == nil && self.await(func() bool { return len(s.inbox) > 0 }) && !self.cancelled {
			batch := s.inbox
			s.inbox = nil
			err = s.session.Handle(background, batch)
		}
		s.handled = true
		s.End(err)
		if s.renewer == nil {
			s.detach()
		}
	})
}

func (s *stream) detach() {
	s.session.Detach()
	s.detached = true
}

// renew answers the latest renewal, and any that arrives meanwhile.
func (s *stream) renew() {
	if !s.open || s.renewer != nil || s.renewal == nil {
		return
	}
	s.renewer = s.term.spawn(func(self *task) {
		for s.renewal != nil && !self.cancelled {
			renewal := s.renewal
			s.renewal = nil
			if err := s.session.Renew(background, renewal); err != nil {
				s.End(err)
			}
		}
		s.renewer = nil
		if s.handled {
			s.detach()
		}
	})
}

func (s *stream) attach(self *task) bool {
	for !self.cancelled {
		old, err := s.session.Attach()
		if old == nil {
			return err == nil
		}
		self.within(10*time.Millisecond, func() bool { return old.(*stream).detached })
	}
	return false
}

func (s *stream) receive(request *peer.SessionRequest) {
	s.session.Receive(request)
	s.inbox = append(s.inbox, request)
	s.handler.wake()
	if request.Renewal != nil {
		s.renewal = request.Renewal
		s.renew()
	}
}

func (s *stream) send(response *peer.SessionResponse) error {
	s.down.send(func() { s.agent.fromLeader(response) })
	return nil
}

func (s *stream) update() {
	s.updating = false
	if s.open {
		if err := s.session.Update(s.send); err != nil {
			s.End(err)
		}
	}
}

// Wake implements tracker.Stream.
func (s *stream) Wake() {
	w := s.term.world
	if !s.updating {
		s.updating = true
		w.after(w.latency(), s.term.process, s.update)
	}
}

// Offer implements tracker.Stream.
func (s *stream) Offer(response *peer.SessionResponse) {
	if s.open {
		must(s.send(response))
	}
}

// End implements tracker.Stream.
func (s *stream) End(error) {
	if s.up.closed {
		return
	}
	s.up.closed, s.open = true, false
	if s.handler != nil {
		s.handler.cancel()
	}
	if s.renewer != nil {
		s.renewer.cancel()
	}
	s.down.send(func() { s.agent.hangUp(s) })
}

// leaders returns the terms that take calls, the latest last.
func (w *world) leaders() []*term {
	var terms []*term
	for _, c := range w.controllers {
		if c.process.runs() && c.term != nil && c.term.tracker != nil {
			terms = append(terms, c.term)
		}
	}
	slices.SortFunc(terms, func(a, b *term) int { return int(a.number) - int(b.number) })
	return terms
}
