package simulation

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/fsm"
)

// check names something that must hold.
type check string

const (
	neverLost       check = "no job is lost"
	oneJob          check = "a request takes effect once"
	committedFirst  check = "only committed attempts start"
	startsOnce      check = "an attempt starts once"
	oneLiveAttempt  check = "one live attempt"
	leasesCovered   check = "the leader outwaits every lease"
	undisturbed     check = "controller faults disturb no job"
	noneLeftWaiting check = "no runnable job waits"
	explained       check = "every wait is explained"
	noOvercommit    check = "no overcommit"
	equalReplicas   check = "equal replicas"
	trueOutcomes    check = "true outcomes"
	trueCounters    check = "true counters"
	trueUsage       check = "true usage"
	keptNodes       check = "kept nodes are neither taken nor leaked"
	sparesRestarts  check = "no announced restart is fenced"
	finishes        check = "everything finishes"
	noPanic         check = "no panic"
)

// The faults last for so many leases, and after so many more everything must have finished.
const faultLeases, calmLeases = 8, 200

// world is one run.
type world struct {
	engine
	outcome
	log io.Writer // nil unless the run is traced

	lease              time.Duration // node_timeout at first, which other times are scaled to
	diskTime, hookTime time.Duration
	firstVersion       uint32
	fumbles            float64 // the chance that a leader is deposed during a commit
	resumers           float64 // the chance that a job asks to heal
	fences             bool
	spares             int

	hosts       []*host // the controllers first
	controllers []*controller
	nodes       []*node // the host that has each name now
	machines    []*node // also those that have been replaced
	streams     []*stream
	raft        raft

	submissions       map[string]*submission // by name
	submitted         []*submission
	requests, calling int

	congested          int
	troubled, disorder time.Duration

	spools       int // how many spool ids have been made
	clocksJumped bool
	healed, done bool

	audit audit
	truth groundTruth
}

// outcome is what came of a run.
type outcome struct {
	failure error
	seen    map[string]int // how often each notable thing happened
	length  time.Duration  // in virtual time
	digest  [sha256.Size]byte
}

// run runs one seed, and tells its story to log unless that is nil.
func run(seed uint64, log io.Writer) outcome { return newWorld(seed, log).run() }

func (w *world) run() (result outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			w.fail(noPanic, "%v\n%s", cause, debug.Stack())
		}
		for _, t := range w.tasks {
			t.stop()
		}
		digest := sha256.New()
		for _, e := range w.raft.committed {
			digest.Write(e.data)
		}
		w.length, w.digest = w.now, [sha256.Size]byte(digest.Sum(nil))
		result = w.outcome
	}()
	for range pick(w, 5, 10, 16) {
		w.after(w.upTo(w.faultPeriod()*3/4), nil, w.submit)
	}
	for range pick(w, 0, 3, 8) {
		w.after(w.upTo(w.faultPeriod()), nil, w.changeSomething)
	}
	for range pick(w, 0, 4, 12) {
		w.after(w.upTo(w.faultPeriod()), nil, w.updateJob)
	}
	w.planFaults()
	w.after(w.faultPeriod(), nil, w.heal)
	for w.heartbeat(); !w.done && w.failure == nil; {
		w.step()
	}
	return w.outcome
}

func newWorld(seed uint64, log io.Writer) *world {
	w := &world{log: log, submissions: map[string]*submission{}}
	w.random, w.seen, w.raft.world = rand.New(rand.NewPCG(seed, 0)), map[string]int{}, w
	w.lease, w.fumbles = time.Duration(pick(w, 4, 6, 10))*time.Second, pick(w, 0, 0.01, 0.05)
	w.diskTime, w.hookTime = time.Duration(pick(w, 2, 100))*time.Millisecond, time.Duration(pick(w, 1, 500))*time.Millisecond
	w.audit = audit{world: w, state: fsm.New(), assigned: map[place]bool{}, answered: map[string]bool{}, usage: map[string]float64{}}
	w.truth = groundTruth{
		world: w, begun: map[place]bool{}, failedLaunch: map[wire.Key]bool{}, scripts: map[wire.Key]*work{}, ran: map[string]bool{},
	}
	for i := range 3 {
		c := &controller{host: w.newHost(fmt.Sprint("ctl", i+1))}
		w.controllers = append(w.controllers, c)
		c.start()
	}
	w.planVersions()
	w.planResuming()
	w.planNodes()
	return w
}

func (w *world) faultPeriod() time.Duration { return faultLeases * w.lease }

func (w *world) node(name string) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == name })]
}

func (w *world) heartbeat() {
	w.raft.heartbeat()
	w.keepAlive()
	for _, t := range w.leaders() {
		t.gossip()
	}
	for _, n := range w.machines {
		if n.agent != nil && n.agent.runs() {
			n.agent.dial()
		}
	}
	w.noteRecovery()
	w.after(heartbeatInterval, nil, w.heartbeat)
}

// heal runs again and again from the end of the faults, until the cluster is at rest.
func (w *world) heal() {
	w.healed = true
	switch left := w.unfinished(); {
	case left == "":
		for _, c := range w.controllers {
			c.takeSnapshot()
		}
		w.audit.checkUsage()
		w.done = true
	case w.now > (faultLeases+calmLeases)*w.lease:
		w.fail(finishes, "%s, %d leases after the last fault%s", left, calmLeases, w.explainAll())
	default:
		w.repair()
		w.after(w.lease/2, nil, w.heal)
	}
}

// fail ends the run, which reports its first failure.
func (w *world) fail(broken check, format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf("%q is broken at %v: %s", broken, w.now, fmt.Sprintf(format, args...))
	}
}

func (w *world) trace(format string, args ...any) {
	if w.log != nil {
		fmt.Fprintf(w.log, "%10.4f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// note counts something that shows what the run put to the test.
func (w *world) note(what, detail string) {
	w.seen[what]++
	w.trace("* %s: %s", what, detail)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
