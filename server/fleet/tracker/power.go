package tracker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// The state says which program is due for which node, so a leader needs to remember only which ones it has started.
// fsm/node_power.go has the rules, and package sched picks the nodes.

const (
	// nodesPerRun keeps a program's argument, and its EndPower, short.
	nodesPerRun = 500
	// Picking the nodes to put to sleep may cost a pass of the scheduler. The pause after it is so many times as long as it took.
	pickRestFactor = 50
	// gossipGrace is how long gossip may still find a node dead that has been woken. If the node counted as not responding
	// meanwhile, the jobs that claim it would wake others.
	gossipGrace = 30 * time.Second
)

// powerSaving is what a Tracker knows of the programs that power nodes down and up.
type powerSaving struct {
	// Only for Review.
	running           map[string]bool // the nodes for which a program runs, or has yet to have its result committed
	suspends, resumes perMinute
	backoff           resumeBackoff
	nextPick          time.Duration

	results []powerResult // waiting to be proposed; guarded by Tracker.mu
}

// powerResult is how a run of a program has ended.
type powerResult struct {
	end     *fsm.EndPower
	resumes bool // it was a run of resume_program
}

// perMinute holds something to a rate that the document may change.
type perMinute struct{ limiter *rate.Limiter }

// take returns as many of the first nodes as a rate allows now. Zero means no limit.
func (p *perMinute) take(nodes []string, most uint32, now time.Time) []string {
	if most == 0 {
		return nodes
	}
	if p.limiter == nil || p.limiter.Burst() != int(most) {
		p.limiter = rate.NewLimiter(rate.Limit(most)/60, int(most))
	}
	nodes = nodes[:min(len(nodes), int(p.limiter.TokensAt(now)))]
	p.limiter.AllowN(now, len(nodes))
	return nodes
}

// savePower commits the programs' results, begins to put nodes to sleep and to wake others, and starts the programs that are due.
func (t *Tracker) savePower(ctx context.Context) error {
	if err := t.endPowerRuns(ctx); err != nil {
		return err
	}
	view, _ := t.Term.State()
	config := view.Config().Power
	if config == nil {
		return nil
	}
	wanted := t.power.backoff.allow(sched.NodesToResume(view), t.Now())
	begin := &fsm.BeginPower{Suspend: t.lateNodes(view), Resume: t.power.resumes.take(wanted, config.ResumeRate, t.Clock())}
	if len(begin.Resume) > 0 {
		t.power.backoff.began(t.Now())
	}
	if began := t.Now(); began >= t.power.nextPick {
		idle := sched.NodesToSuspend(view, t.Clock().UnixNano())
		begin.Suspend = append(begin.Suspend, t.power.suspends.take(idle, config.SuspendRate, t.Clock())...)
		t.power.nextPick = t.Now() + pickRestFactor*(t.Now()-began)
	}
	if len(begin.Suspend)+len(begin.Resume) > 0 {
		if err := t.propose(ctx, &fsm.Command{Op: &fsm.Command_BeginPower{BeginPower: begin}}); err != nil {
			return err
		}
	}
	view, _ = t.Term.State()
	t.startPowerRuns(view)
	return nil
}

// lateNodes returns the nodes that have not come in time. A new leader allows each its whole time again, since it could not
// come while there was no leader, and its program may not have run.
func (t *Tracker) lateNodes(view *fsm.State) (late []string) {
	now := t.Clock().UnixNano()
	for name := range view.OutOfService() {
		node := view.Node(name)
		if node.State().Has(fsm.NodePoweringUp) && fsm.Nanos(node.Power.Deadline) <= now &&
			t.Now() >= max(view.PowerTerms(name).ResumeTimeout, arrivalsDue(view)) {
			t.Log.Warn("a node has not come in time", "node", name)
			late = append(late, name)
		}
	}
	return late
}

// startPowerRuns starts each program for the nodes that call for it. A node that is still the witness of one with jobs stays on
// until it has been replaced, or for as long as giving that one up should take.
func (t *Tracker) startPowerRuns(view *fsm.State) {
	config := view.Config().GetPower()
	var suspend, cleanUp, resume []string
	var needed map[string]bool
	for name := range view.OutOfService() {
		switch power := view.Node(name).Power; {
		case power.GetRun() == 0 || t.power.running[name]:
		case power.Stage == rpc.PowerStage_POWER_STAGE_POWERING_UP:
			resume = append(resume, name)
		case power.ResumeFailed:
			cleanUp = append(cleanUp, name)
		default:
			if needed == nil {
				needed = witnessesOfJobs(view)
			}
			if !needed[name] || t.Clock().Sub(power.Time.AsTime()) > 2*view.Config().NodeTimeout.AsDuration() {
				suspend = append(suspend, name)
			}
		}
	}
	t.runPowerProgram(view, config.GetResumeProgram(), resume)
	t.runPowerProgram(view, config.GetSuspendProgram(), suspend)
	t.runPowerProgram(view, cmp.Or(config.GetResumeFailProgram(), config.GetSuspendProgram()), cleanUp)
}

// witnessesOfJobs returns the witnesses of the nodes that have jobs.
func witnessesOfJobs(view *fsm.State) map[string]bool {
	witnesses := map[string]bool{}
	for node := range view.Nodes() {
		if len(view.Assignments(node.Name)) > 0 {
			for _, name := range node.Witnesses {
				witnesses[name] = true
			}
		}
	}
	return witnesses
}

func (t *Tracker) runPowerProgram(view *fsm.State, program string, all []string) {
	slices.SortFunc(all, hostlist.Compare)
	for nodes := range slices.Chunk(all, nodesPerRun) {
		end, run := &fsm.EndPower{Nodes: nodes}, ProgramRun{Program: program, Nodes: hostlist.Compress(nodes)}
		for _, name := range nodes {
			terms := view.PowerTerms(name)
			end.Runs, run.Timeout = append(end.Runs, view.Node(name).Power.Run), max(run.Timeout, terms.ResumeTimeout, terms.SuspendTimeout)
			t.power.running[name] = true
		}
		resumes := view.Node(nodes[0]).State().Has(fsm.NodePoweringUp)
		run.Done = func(failure string) {
			if failure != "" {
				t.Log.Warn("a program for power saving has failed", "program", program, "nodes", run.Nodes, "error", failure)
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			end.Failure, t.power.results = failure, append(t.power.results, powerResult{end, resumes})
			t.Changed()
		}
		t.Log.Info("running a program for power saving", "program", program, "nodes", run.Nodes)
		t.RunProgram(run)
	}
}

func (t *Tracker) endPowerRuns(ctx context.Context) error {
	t.mu.Lock()
	results := t.power.results
	t.power.results = nil
	t.mu.Unlock()

	for _, result := range results {
		end := result.end
		if result.resumes {
			t.power.backoff.ended(end.Failure != "", t.Now())
		}
		if err := t.propose(ctx, &fsm.Command{Op: &fsm.Command_EndPower{EndPower: end}}); err != nil {
			return err
		}
		for _, name := range end.Nodes {
			delete(t.power.running, name)
		}
	}
	return nil
}
