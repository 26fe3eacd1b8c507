package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/btree"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

// longest is how long a replay may last.
const longest = 140 * 365 * 24 * int64(time.Hour)

// replay is the leader and the nodes of one simulated cluster.
type replay struct {
	state *fsm.State
	// A history begins on its own date, since grants and resets go by the calendar. A file begins a second into 1970,
	// since to the state machine zero means "not set".
	beginning, now, wake int64

	arrivals []job // yet to be submitted
	live     map[uint64]*liveJob
	endings  *btree.BTreeG[*liveJob] // of those that run
	meter    *meter
}

// liveJob is a job that is in the state and has not finished.
type liveJob struct {
	*job
	id     uint64
	end    int64 // of its live attempt
	ending peer.Ending
}

// Replay runs a trace under a configuration. It calls progress whenever it is done with a job.
func Replay(ctx context.Context, trace *Trace, config *rpc.Config, progress func()) (*Result, error) {
	beginning := cmp.Or(trace.date, second)
	r := &replay{
		state: fsm.New(), beginning: beginning, now: beginning, wake: fsm.Never,
		arrivals: trace.jobs, live: map[uint64]*liveJob{}, meter: newMeter(progress),
		endings: btree.NewBTreeG(func(a, b *liveJob) bool { return a.end < b.end || a.end == b.end && a.id < b.id }),
	}
	// The jobs have passed the rules already, and a trace lacks some of what those read, such as groups.
	config = proto.CloneOf(config)
	config.SubmitRules, config.Power = nil, nil
	config.ControllerProlog, config.ControllerEpilog = "", "" // A replay runs no programs, and its jobs would wait for them for ever.
	r.apply(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: config}}})
	r.apply(&fsm.Command{Op: &fsm.Command_ChangeAccounts{ChangeAccounts: &fsm.ChangeAccounts{Changes: &rpc.AccountChanges{Put: trace.accounts}}}})
	nodes := trace.nodes
	if trace.date != 0 {
		nodes = withDescribed(nodes, r.state.Layout())
	}
	r.join(nodes)

	for r.now = r.nextEvent(); r.now != fsm.Never; r.now = r.nextEvent() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if r.now-beginning > longest {
			return nil, errors.New("the replay lasts for more than 140 years")
		}
		r.endJobs()
		r.submitJobs()
		r.forget()
		r.schedule()
		r.meter.sample(r.now-beginning, len(r.live)-r.endings.Len())
	}
	for range r.live {
		r.meter.refuse("it still waits when all others have ended")
	}
	return r.meter.result()
}

func (r *replay) offer(cmd *fsm.Command) *fsm.Result {
	cmd.Time = r.now
	result, _ := r.state.Apply(r.state.Index()+1, 1, cmd)
	return result
}

// apply is for a command that was made for the state that it meets, so a refusal is a bug.
func (r *replay) apply(cmd *fsm.Command) *fsm.Result {
	result := r.offer(cmd)
	if result.Failure != nil {
		panic(fmt.Sprintf("sim: %T was refused: %s", cmd.Op, result.Failure.Message))
	}
	return result
}

// join starts the nodes. Nameless ones take the names that the configuration knows, and then node1,
// node2 and so on.
func (r *replay) join(nodes []*rpc.Node) {
	configured, serial := r.state.Layout(), 0
	for i, node := range nodes {
		name := node.Name
		if name == "" && i < len(configured.Machines) {
			name = configured.Machines[i].Name
		}
		for name == "" {
			serial++
			if configured.Machine(fmt.Sprint("node", serial)) == nil {
				name = fmt.Sprint("node", serial)
			}
		}
		r.apply(&fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: name, Hello: &peer.Hello{Hardware: node.Hardware}}}})
	}
	for _, machine := range r.state.Layout().Machines {
		if machine.Joined {
			r.meter.capacity += int64(machine.Hardware.Cpus)
		}
	}
}

// nextEvent returns Never once no job is left to come or to end, since then nothing else can start.
func (r *replay) nextEvent() int64 {
	next := int64(fsm.Never)
	if len(r.arrivals) > 0 {
		next = r.beginning + r.arrivals[0].submit
	}
	if first, running := r.endings.Min(); running {
		next = min(next, first.end)
	}
	if next == fsm.Never {
		return next
	}
	return min(next, r.wake)
}

func (r *replay) endJobs() {
	for j, running := r.endings.Min(); running && j.end <= r.now; j, running = r.endings.Min() {
		r.endings.Delete(j)
		attempt := r.state.Job(j.id).LastAttempt()
		r.meter.inUse -= resource.Sum(attempt.Allocations).CPUs
		report := &peer.Report{Id: &peer.AttemptId{JobId: j.id, Attempt: attempt.Number}, Phase: peer.Phase_PHASE_ENDED, Ending: j.ending, Ran: true}
		for _, allocation := range attempt.Allocations {
			r.apply(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: allocation.Node, Reports: []*peer.Report{report}}}})
			report.Ending = peer.Ending_ENDING_STOPPED // the script ran on the first node alone
		}
		if r.state.Job(j.id).State.Finished() {
			delete(r.live, j.id)
			r.meter.finish(j.job, fsm.Nanos(attempt.StartTime)-r.beginning-j.submit)
		}
	}
}

var noScript = &fsm.Blob{Hash: []byte{0}, Content: []byte{}}

func (r *replay) submitJobs() {
	for ; len(r.arrivals) > 0 && r.beginning+r.arrivals[0].submit <= r.now; r.arrivals = r.arrivals[1:] {
		j := &r.arrivals[0]
		spec, owner := j.submission(r.state.Layout())
		result := &fsm.Result{Failure: sched.Admit(r.state, spec, owner, r.now)}
		if result.Failure == nil {
			result = r.offer(&fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: spec, Owner: owner, Script: noScript, Environment: noScript}}})
		}
		if result.Failure != nil {
			r.meter.refuse(result.Failure.Message)
		} else {
			r.live[result.Id] = &liveJob{job: j, id: result.Id}
		}
	}
}

// forget lets finished jobs leave the state, which so stays small however long the trace is.
func (r *replay) forget() {
	if history := r.state.History(); history.Confirmed < history.Index {
		r.apply(&fsm.Command{Op: &fsm.Command_ConfirmHistory{ConfirmHistory: &fsm.ConfirmHistory{Through: history.Index}}})
	}
	if r.state.NextTick() <= r.now {
		r.apply(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
	}
}

// schedule plans until there is nothing to do, as the leader does.
func (r *replay) schedule() {
	for {
		decisions := sched.Plan(r.state, r.now)
		s := decisions.Schedule
		r.wake = decisions.Wake
		if s == nil {
			return
		}
		held := r.apply(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: s}}).Jobs.Changed
		if decided := len(s.Starts) + len(s.Preemptions) + len(s.DroppedClaims); int(held) != decided {
			panic(fmt.Sprintf("sim: the state machine took %d of %d decisions", held, decided))
		}
		for _, start := range s.Starts {
			j := r.live[start.JobId]
			r.meter.inUse += resource.Sum(start.Allocations).CPUs
			j.end, j.ending = r.now+j.run, peer.Ending_ENDING_EXITED
			r.endings.Set(j)
			if start.TimeLimit != 0 {
				r.cutShort(j, r.now+start.TimeLimit, peer.Ending_ENDING_TIME_LIMIT)
			}
		}
		for _, preemption := range s.Preemptions {
			for _, victim := range preemption.Claim.Victims {
				stop := r.state.Job(victim.JobId).Run.StopBy - fsm.Span(r.state.Config().KillWait) // it obeys SIGTERM
				r.cutShort(r.live[victim.JobId], max(r.now, stop), peer.Ending_ENDING_STOPPED)
			}
		}
	}
}

// cutShort ends a running job at a time, unless it is over by then.
func (r *replay) cutShort(j *liveJob, at int64, ending peer.Ending) {
	if at < j.end {
		r.endings.Delete(j)
		j.end, j.ending = at, ending
		r.endings.Set(j)
	}
}
