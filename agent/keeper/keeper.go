package keeper

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// keeper is the process that jobs are children of. One goroutine, in serve, owns the second group
// of fields; each attempt runs on a goroutine of its own.
type keeper struct {
	dir     directory
	binary  string
	log     *slog.Logger
	journal *journal
	fence   *fence
	updates *wire.Queue[*wire.Update] // from the attempts
	host    *launch.Host
	steps   *step.Server

	agent    *channel[*wire.Update] // nil while there is none
	attempts map[wire.Key]*attemptState
	live     int // how many attempts have not ended
	retiring bool
}

// attemptState is an attempt as the keeper's loop sees it.
type attemptState struct {
	attempt  *attempt // nil once it has ended
	report   *peer.Report
	steps    map[uint32]*rpc.Step
	released bool
}

// agentMessage is a request from an agent. One without a request is the end of that agent's connection.
type agentMessage struct {
	from    *channel[*wire.Update]
	request *wire.Request
}

func runKeeper(dir directory, log *slog.Logger) error {
	socket, deadline, lifeline := inherited(0), sharedDeadline{inherited(1)}, inherited(2)
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close(), dir.lock(keeperRole)); err != nil {
		return err
	}
	// These signals are handled and dropped, rather than ignored, because jobs would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGPIPE, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	k := &keeper{
		dir: dir, log: log, fence: newFence(deadline.set),
		updates: wire.NewQueue[*wire.Update](), attempts: map[wire.Key]*attemptState{},
	}
	k.binary, err = binaryID()
	if err != nil {
		return err
	}
	reaper, err := proc.NewReaper(dir.id())
	if err != nil {
		return err
	}
	k.host, err = launch.NewHost(reaper, dir.cpuLocks(), dir.images(), dir.cgroups(), log)
	if err != nil {
		return err
	}
	k.journal, err = openJournal(dir, log)
	if err != nil {
		return fmt.Errorf("create the journal: %w", err)
	}
	k.steps, err = serveSteps(dir)
	if err != nil {
		return fmt.Errorf("serve steps: %w", err)
	}
	go replaceWatchdog(dir, reaper, deadline, lifeline, log)
	done := make(chan struct{})
	go func() {
		k.serve(listener)
		k.steps.Stop()
		close(done)
	}()
	reaper.Serve(done)
	return nil
}

func serveSteps(dir directory) (*step.Server, error) {
	socket, err := dir.listen(stepSocket)
	if err != nil {
		return nil, err
	}
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return nil, err
	}
	return step.Serve(listener), nil
}

// serve returns when nothing runs, nothing more can be ordered, and every result is on disk.
func (k *keeper) serve(listener net.Listener) {
	arrivals, messages := make(chan net.Conn), make(chan agentMessage)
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
	k.accept(<-arrivals, messages) // The agent that started this keeper connected first.
	for {
		var saved <-chan struct{}
		if k.live == 0 && (k.agent == nil || k.retiring) {
			saved = k.journal.synced()
		}
		select {
		case conn := <-arrivals:
			k.accept(conn, messages)
		case message := <-messages:
			k.handle(message)
		case <-k.updates.Ready():
			k.publish(k.updates.Take())
		case <-saved:
			return
		}
	}
}

// accept takes a new agent in place of any other, and reports every attempt to it.
func (k *keeper) accept(conn net.Conn, messages chan<- agentMessage) {
	if k.agent != nil {
		k.agent.close()
	}
	agent := newChannel[*wire.Update](conn)
	k.agent = agent
	update := &wire.Update{Hello: &wire.Hello{Protocol: wire.Protocol, Binary: k.binary, Retiring: k.retiring}}
	for _, state := range k.attempts {
		update.Reports = append(update.Reports, state.report)
		update.Steps = slices.AppendSeq(update.Steps, maps.Values(state.steps))
	}
	agent.send(update)
	go func() {
		for request := new(wire.Request); agent.receive(request) == nil; request = new(wire.Request) {
			messages <- agentMessage{agent, request}
		}
		messages <- agentMessage{from: agent}
	}()
}

func (k *keeper) handle(message agentMessage) {
	if message.from != k.agent {
		return
	}
	if message.request == nil {
		k.agent.close()
		k.agent = nil
		return
	}
	if grant := message.request.GetGrant(); grant != nil {
		k.fence.renew(grant)
	}
	if message.request.GetRenew() {
		k.agent.send(&wire.Update{LeaseRequest: k.fence.request()})
	}
	for _, id := range message.request.GetRelease() {
		k.release(wire.KeyOf(id))
	}
	for _, order := range message.request.GetOrders() {
		k.applyOrder(order)
	}
	k.retiring = k.retiring || message.request.GetRetire()
}

func (k *keeper) applyOrder(order *wire.Order) {
	id := order.GetAssignment().GetId()
	key := wire.KeyOf(id)
	state := k.attempts[key]
	switch {
	case state == nil && order.GetPlan() != nil:
		a := newAttempt(k, order)
		k.attempts[key] = &attemptState{attempt: a, report: &peer.Report{Id: id}, steps: map[uint32]*rpc.Step{}}
		k.steps.Add(a.steps)
		k.live++
		go a.run()
	case state != nil && state.attempt != nil:
		state.attempt.update(order.GetAssignment())
	}
}

// release forgets an attempt. If it is live, it is killed first.
func (k *keeper) release(key wire.Key) {
	state := k.attempts[key]
	switch {
	case state == nil:
	case state.attempt != nil:
		state.released = true
		state.attempt.abort(errReleased)
	default:
		delete(k.attempts, key)
		k.steps.Remove(key)
		k.journal.forget(key)
	}
}

// publish notes the attempts' updates, and sends them to the agent as one.
func (k *keeper) publish(items []*wire.Update) {
	update := &wire.Update{}
	for _, item := range items {
		update.Steps = append(update.Steps, item.GetSteps()...)
		update.Reports = append(update.Reports, item.GetReports()...)
	}
	for _, record := range update.Steps {
		k.attempts[wire.KeyOfStep(record)].steps[record.GetNumber()] = record
	}
	for _, report := range update.Reports {
		key := wire.KeyOf(report.GetId())
		state := k.attempts[key]
		state.report = report
		if report.GetPhase() == peer.Phase_PHASE_ENDED {
			state.attempt = nil
			k.live--
			if state.released {
				k.release(key)
			}
		}
	}
	if k.agent != nil && len(items) > 0 {
		k.agent.send(update)
	}
}
