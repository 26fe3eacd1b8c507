package keeper

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// keeper is the process that jobs are children of. One goroutine, in serve, owns the second group
// of fields; each attempt runs on a goroutine of its own.
type keeper struct {
	home     home
	binary   string
	log      *slog.Logger
	reaper   *proc.Reaper
	journal  *journal
	fence    *fence
	news     *wire.Queue[*wire.Update] // from the attempts
	roster   *roster
	confiner *confiner
	groups   groupCache

	agent    *channel[*wire.Update] // nil while there is none
	attempts map[wire.Key]*held
	live     int
	retiring bool
}

// held is an attempt as the keeper's loop sees it.
type held struct {
	attempt  *attempt // nil once it has ended
	report   *peer.Report
	steps    map[uint32]*rpc.Step
	released bool
}

// call is a request from an agent, or with none, the end of its connection.
type call struct {
	from    *channel[*wire.Update]
	request *wire.Request
}

func runKeeper(h home, log *slog.Logger) error {
	socket, bell, tether := inherited(0), alarm{inherited(1)}, inherited(2)
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close(), h.occupy(keeperRole)); err != nil {
		return err
	}
	// A signal that is handled here has its default action in a job; one that is ignored would not.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGPIPE, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	k := &keeper{
		home: h, log: log, fence: newFence(bell.set),
		news: wire.NewQueue[*wire.Update](), roster: newRoster(),
		attempts: map[wire.Key]*held{},
	}
	if k.binary, err = binaryID(); err != nil {
		return err
	}
	cpus, err := newDealer(filepath.Join(filepath.Dir(filepath.Dir(string(h))), "cpus"))
	if err != nil {
		return err
	}
	k.confiner = &confiner{home: h, cpus: cpus}
	if k.reaper, err = proc.NewReaper(h.id()); err != nil {
		return err
	}
	if k.journal, err = openJournal(h, log); err != nil {
		return fmt.Errorf("create the journal: %w", err)
	}
	stopSteps, err := serveSteps(h, k.roster)
	if err != nil {
		return fmt.Errorf("serve steps: %w", err)
	}
	go replaceWatchdog(h, k.reaper, bell, tether, log)
	done := make(chan struct{})
	go func() {
		k.serve(listener)
		stopSteps()
		close(done)
	}()
	k.reaper.Serve(done)
	return nil
}

// serve returns when nothing runs, nothing more can be ordered, and every result is on disk.
func (k *keeper) serve(listener net.Listener) {
	arrivals, calls := make(chan net.Conn), make(chan call)
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				arrivals <- conn
			} else {
				k.log.Error("cannot accept an agent", "error", err)
				time.Sleep(time.Second)
			}
		}
	}()
	k.greet(<-arrivals, calls) // The agent that started this keeper connected first.
	for {
		var saved <-chan struct{}
		if k.live == 0 && (k.agent == nil || k.retiring) {
			saved = k.journal.settled()
		}
		select {
		case conn := <-arrivals:
			k.greet(conn, calls)
		case c := <-calls:
			k.answer(c)
		case <-k.news.Ready():
			k.publish(k.news.Take())
		case <-saved:
			return
		}
	}
}

// greet takes a new agent in place of any other, and tells it everything.
func (k *keeper) greet(conn net.Conn, calls chan<- call) {
	if k.agent != nil {
		k.agent.close()
	}
	agent := newChannel[*wire.Update](conn)
	k.agent = agent
	news := &wire.Update{Hello: &wire.Hello{Protocol: wire.Protocol, Binary: k.binary, Retiring: k.retiring}}
	for _, h := range k.attempts {
		news.Reports = append(news.Reports, h.report)
		news.Steps = slices.AppendSeq(news.Steps, maps.Values(h.steps))
	}
	agent.send(news)
	go func() {
		for request := new(wire.Request); agent.receive(request) == nil; request = new(wire.Request) {
			calls <- call{agent, request}
		}
		calls <- call{from: agent}
	}()
}

func (k *keeper) answer(c call) {
	if c.from != k.agent {
		return
	}
	if c.request == nil {
		k.agent.close()
		k.agent = nil
		return
	}
	if grant := c.request.GetGrant(); grant != nil {
		k.fence.renew(grant)
	}
	if c.request.GetRenew() {
		k.agent.send(&wire.Update{LeaseRequest: k.fence.offer()})
	}
	for _, id := range c.request.GetRelease() {
		k.release(wire.KeyOf(id))
	}
	for _, order := range c.request.GetOrders() {
		k.obey(order)
	}
	k.retiring = k.retiring || c.request.GetRetire()
}

func (k *keeper) obey(order *wire.Order) {
	id := order.GetAssignment().GetId()
	key := wire.KeyOf(id)
	switch h := k.attempts[key]; {
	case h == nil && order.GetPlan() != nil:
		a := newAttempt(k, order)
		k.attempts[key] = &held{attempt: a, report: &peer.Report{Id: id}, steps: map[uint32]*rpc.Step{}}
		k.roster.add(a)
		k.live++
		go a.run()
	case h != nil && h.attempt != nil:
		h.attempt.update(order.GetAssignment())
	}
}

func (k *keeper) release(key wire.Key) {
	switch h := k.attempts[key]; {
	case h == nil:
	case h.attempt != nil:
		h.released = true
		h.attempt.abort(errReleased)
	default:
		delete(k.attempts, key)
		k.roster.remove(key)
		k.journal.forget(key)
	}
}

func (k *keeper) publish(items []*wire.Update) {
	news := &wire.Update{}
	for _, item := range items {
		news.Steps, news.Reports = append(news.Steps, item.GetSteps()...), append(news.Reports, item.GetReports()...)
	}
	for _, step := range news.Steps {
		k.attempts[wire.KeyOfStep(step)].steps[step.GetNumber()] = step
	}
	for _, report := range news.Reports {
		key := wire.KeyOf(report.GetId())
		h := k.attempts[key]
		h.report = report
		if report.GetPhase() == peer.Phase_PHASE_ENDED {
			h.attempt = nil
			k.live--
			if h.released {
				k.release(key)
			}
		}
	}
	if k.agent != nil && len(items) > 0 {
		k.agent.send(news)
	}
}
