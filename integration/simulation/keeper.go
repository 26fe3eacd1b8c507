package simulation

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/lease"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	killWait = time.Second
	// watchdogDelay is how long after its deadline a frozen keeper is killed.
	watchdogDelay = 500 * time.Millisecond
)

// keeper follows the rules of package agent/keeper, around the product's own lease.
type keeper struct {
	*node
	*process
	id       string
	program  int
	lease    lease.Lease
	length   time.Duration // of the lease
	link     *link         // nil while it has no agent
	retiring bool
	parts    []*part

	journal map[wire.Key]*wire.Record // what is on the disk
	unsaved int
	damage  error
}

// part is a node's part of one attempt.
type part struct {
	*keeper
	key        wire.Key
	plan       *wire.Plan
	assignment *peer.Assignment
	task       *task
	report     *peer.Report
	guarded    bool
	released   bool
	aborted    peer.Ending // set once its processes must be killed at once
	work       *work       // set once its script or steps may run
}

func (n *node) newKeeper() *keeper {
	k := &keeper{
		node: n, process: new(process), id: fmt.Sprintf("%08x", n.world.random.Uint32()), program: n.binary,
		journal: map[wire.Key]*wire.Record{},
	}
	n.keepers = append(n.keepers, k)
	return k
}

// die ends the keeper, and the watchdog its jobs.
func (k *keeper) die() {
	if k.dead {
		return
	}
	k.dead = true
	for _, p := range k.parts {
		p.work.end()
	}
	if k.agent != nil {
		k.agent.links[k.id].reportDeath()
	}
}

func (k *keeper) journalRecords() []*wire.Record {
	var records []*wire.Record
	for _, key := range slices.SortedFunc(maps.Keys(k.journal), wire.Key.Compare) {
		record := proto.CloneOf(k.journal[key])
		records = append(records, record)
		if record.Report.EndTime == nil {
			record.Report.EndTime = timestamppb.New(k.Now())
		}
	}
	return records
}

func (k *keeper) greet(l *link) {
	update := &wire.Update{Hello: &wire.Hello{Binary: fmt.Sprint(k.program), Retiring: k.retiring}}
	for _, p := range k.parts {
		update.Reports = append(update.Reports, p.report)
	}
	k.link = l
	l.tell(update)
}

func (k *keeper) hungUp(l *link) {
	if k.link == l {
		k.link = nil
		k.exitIfIdle()
	}
}

func (k *keeper) exitIfIdle() {
	if (k.link == nil || k.retiring) && k.unsaved == 0 && !slices.ContainsFunc(k.parts, func(p *part) bool { return !p.ended() }) {
		k.die()
	}
}

func (k *keeper) answer(l *link, request *wire.Request) {
	if k.link != l {
		return
	}
	if request.Grant != nil {
		k.renew(request.Grant)
	}
	if request.Renew {
		l.tell(&wire.Update{LeaseRequest: k.lease.Request(binary.BigEndian.AppendUint64(nil, k.world.random.Uint64()), k.Uptime())})
	}
	for _, id := range request.Release {
		if p := k.part(id); p != nil {
			p.release()
		}
	}
	for _, order := range request.Orders {
		k.applyOrder(order)
	}
	k.retiring = k.retiring || request.Retire
	k.exitIfIdle()
}

func (k *keeper) part(id *peer.AttemptId) *part {
	if at := slices.IndexFunc(k.parts, func(p *part) bool { return p.key == wire.KeyOf(id) }); at >= 0 {
		return k.parts[at]
	}
	return nil
}

func (k *keeper) applyOrder(order *wire.Order) {
	id := order.Assignment.Id
	if p := k.part(id); p != nil {
		p.assignment = order.Assignment
		p.task.wake()
	} else if order.Plan != nil {
		p = &part{keeper: k, key: wire.KeyOf(id), plan: order.Plan, assignment: order.Assignment, report: &peer.Report{Id: id}}
		k.parts, p.task = append(k.parts, p), k.world.spawn(k.process, func(*task) { p.run() })
	}
}

func (k *keeper) renew(grant *wire.Grant) {
	w, before := k.world, k.lease.Expiry()
	k.enforce()
	k.lease.Renew(grant, k.Uptime())
	k.enforce()
	if grant.Witnessed && k.lease.Expiry() > before {
		w.note("lease extended by witnesses", k.name)
	} else if k.lease.Expiry() != before {
		k.length = grant.Length.AsDuration()
	}
	k.checkLeases()
	for _, p := range k.parts {
		if p.work == nil {
			p.task.wake()
		}
	}
	if deadline := k.lease.Deadline(); deadline > k.Uptime() {
		w.after(k.actual(deadline-k.Uptime()), nil, func() {
			if k.lease.Deadline() != deadline {
				return
			}
			k.do(k.enforce)
			w.after(watchdogDelay, nil, func() {
				if len(k.backlog) > 0 && k.lease.Deadline() == deadline {
					k.die()
				}
			})
		})
	}
}

func (k *keeper) enforce() {
	for _, p := range k.parts {
		if p.guarded && !p.plan.NoRequeue && !p.ended() && p.aborted == 0 && k.lease.MustKill(p.plan.Epoch, k.Uptime()) {
			k.world.checkDisturbance("attempt fenced", k.name)
			p.abort(peer.Ending_ENDING_FENCED)
		}
	}
}

func (p *part) ended() bool { return p.report.Phase == peer.Phase_PHASE_ENDED }

func (p *part) abort(ending peer.Ending) {
	if p.aborted == 0 {
		p.aborted = ending
		p.world.after(p.world.upTo(100*time.Millisecond), nil, p.work.end) // SIGKILL takes a moment
		p.task.wake()
	}
}

func (p *part) release() {
	p.released = true
	if !p.ended() {
		p.abort(peer.Ending_ENDING_STOPPED)
		return
	}
	p.parts = slices.DeleteFunc(p.parts, func(other *part) bool { return other == p })
	if p.world.chance(0.5) { // or else the record stays on the disk, where it must do no harm
		delete(p.journal, p.key)
	}
}

// halt returns why nothing more of the part may start, if there is a reason.
func (p *part) halt() peer.Ending {
	switch {
	case p.aborted != 0:
		return p.aborted
	case p.assignment.Stop != nil:
		return peer.Ending_ENDING_STOPPED
	case p.lease.Supersedes(p.plan.Epoch):
		return peer.Ending_ENDING_FENCED
	default:
		return 0
	}
}

// permit waits for a live lease and for a condition, and reports whether the part may go on.
func (p *part) permit(condition func() bool) bool {
	p.task.await(func() bool { return p.halt() != 0 || condition() && p.lease.Admits(p.plan.Epoch, p.Uptime()) })
	return p.halt() == 0
}

func always() bool { return true }

func (p *part) announce(report *peer.Report) {
	p.world.trace("%s reports %v", p.name, report)
	p.report = report
	if p.link != nil {
		p.link.tell(&wire.Update{Reports: []*peer.Report{report}})
	}
}

func (p *part) run() {
	w, result := p.world, p.plan.Ended
	if result == nil {
		result = &peer.Report{Id: p.report.Id, Phase: peer.Phase_PHASE_ENDED}
		result.Ending = p.perform(result)
		result.EndTime = timestamppb.New(p.Now())
	}
	p.guarded = false
	p.task.sleep(w.upTo(w.hookTime)) // the epilog
	p.announce(result)
	if p.released {
		p.release()
	}
	// The report does not wait for the disk.
	p.unsaved++
	for p.task.sleep(w.upTo(w.diskTime)); p.diskFull > 0; {
		p.task.sleep(time.Second)
	}
	p.unsaved--
	if !p.released {
		p.journal[p.key] = &wire.Record{Report: result, Finished: true}
	}
	p.exitIfIdle()
}

func (p *part) perform(result *peer.Report) peer.Ending {
	w, first := p.world, p.plan.Launch.First
	if !p.permit(always) {
		return p.halt()
	}
	p.guarded = true
	p.task.sleep(w.upTo(w.diskTime))
	if p.diskFull > 0 {
		w.truth.failedLaunch[p.key] = true
		return peer.Ending_ENDING_LAUNCH_FAILED
	}
	p.journal[p.key] = &wire.Record{Report: &peer.Report{Id: result.Id, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_LOST, Ran: first}}
	if !p.permit(always) {
		return p.halt()
	}
	w.truth.begin(p)
	p.task.sleep(w.upTo(w.hookTime))
	if p.brokenProlog > 0 {
		w.truth.failedLaunch[p.key] = true
		return peer.Ending_ENDING_PROLOG_FAILED
	}
	if !p.permit(func() bool { return !first || p.assignment.MayRun }) {
		return p.halt()
	}
	p.work = w.truth.start(p)
	if !first {
		return p.runSteps()
	}
	p.announce(&peer.Report{Id: result.Id, Phase: peer.Phase_PHASE_RUNNING})
	ending := p.supervise()
	result.Ran, result.RunTime = true, durationpb.New(p.work.ended-p.work.started)
	result.ExitCode = p.work.status
	if !p.work.exited {
		result.ExitSignal = 9
	}
	return ending
}

// stopped waits for a Stop to come due, and reports false if the wait ends for another reason first.
func (p *part) stopped(limit time.Duration) bool {
	over := func() bool { return !p.work.alive() || p.aborted != 0 }
	if p.task.within(limit, func() bool { return over() || p.assignment.Stop != nil }) && !over() {
		p.task.within(p.assignment.Stop.Grace.AsDuration(), func() bool { return over() || p.assignment.Stop.Grace == nil })
		return !over()
	}
	return false
}

func (p *part) supervise() peer.Ending {
	limit, ending := p.assignment.TimeLimit.AsDuration(), peer.Ending_ENDING_TIME_LIMIT
	if spec := p.plan.Launch.Spec; spec.StallTimeout != nil && p.key.Attempt == 1 && spec.StallTimeout.AsDuration() < limit {
		limit, ending = spec.StallTimeout.AsDuration(), peer.Ending_ENDING_STALLED
	}
	gone := func() bool { return !p.work.alive() }
	switch {
	case p.stopped(limit):
		ending = peer.Ending_ENDING_STOPPED
	case p.work.exited:
		return peer.Ending_ENDING_EXITED
	case p.aborted != 0:
		p.task.await(gone)
		return p.aborted
	}
	p.task.within(p.world.upTo(killWait), gone)
	p.work.end()
	return ending
}

// runSteps is the part of any node but the first, whose steps run for as long as they are let.
func (p *part) runSteps() peer.Ending {
	p.announce(&peer.Report{Id: p.report.Id, Phase: peer.Phase_PHASE_READY})
	if p.stopped(24 * time.Hour) {
		p.task.within(killWait, func() bool { return p.assignment.FirstEnded || p.aborted != 0 })
	}
	if p.aborted != 0 {
		p.task.await(func() bool { return !p.work.alive() })
		return p.aborted
	}
	p.work.end()
	return peer.Ending_ENDING_STOPPED
}
