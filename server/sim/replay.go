package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/btree"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

const (
	second = int64(time.Second)
	// A replay begins at this time, since to the state machine zero means "not set", and may last this long.
	beginning, longest = second, 140 * 365 * 24 * int64(time.Hour)
	// memoryPerCPU is what each node claims. Jobs name no memory, so it never binds.
	memoryPerCPU = 4096
)

// replay is the leader and the nodes of one simulated cluster.
type replay struct {
	state *fsm.State
	now   int64
	wake  int64

	arrivals []job // yet to be submitted
	origin   int64 // the first one's time in the trace
	queued   map[uint64]job
	endings  *btree.BTreeG[ending]
	meter    meter
}

// ending is when a running job's script will exit.
type ending struct {
	at   int64
	id   uint64
	cpus int64
}

// Replay runs a trace under a configuration. It calls progress whenever a job has started or was refused.
func Replay(ctx context.Context, trace *Trace, config *rpc.Config, progress func()) (*Result, error) {
	r := &replay{
		state: fsm.New(), now: beginning, wake: fsm.Never,
		arrivals: trace.jobs, origin: trace.jobs[0].submit, queued: map[uint64]job{}, meter: meter{progress: progress},
		endings: btree.NewBTreeG(func(a, b ending) bool { return a.at < b.at || a.at == b.at && a.id < b.id }),
	}
	r.apply(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: config}}})
	r.join(trace.Machine)

	for r.now = r.nextEvent(); r.now != fsm.Never; r.now = r.nextEvent() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if r.now > longest {
			return nil, errors.New("the replay lasts for more than 140 years")
		}
		r.endJobs()
		r.submitJobs()
		if r.state.NextTick() <= r.now {
			r.apply(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
		}
		r.schedule()
		r.meter.sample(r.now, len(r.queued))
	}
	for range r.queued {
		r.meter.refuse("it fits only on nodes that the simulated machine lacks")
	}
	return r.meter.result()
}

// apply panics at a refusal, since every command here is made for the state that it meets.
func (r *replay) apply(cmd *fsm.Command) *fsm.Result {
	cmd.Time = r.now
	result, _ := r.state.Apply(r.state.Index()+1, 1, cmd)
	if result.Failure != nil {
		panic(fmt.Sprintf("sim: %T was refused: %s", cmd.Op, result.Failure.Message))
	}
	return result
}

// join starts the nodes. They take the names that the configuration knows, and then node1, node2 and so on.
func (r *replay) join(machine Machine) {
	configured := r.state.Layout()
	left, serial := machine.CPUs, 0
	for i := range machine.Nodes() {
		var name string
		if i < len(configured.Machines) {
			name = configured.Machines[i].Name
		}
		for i >= len(configured.Machines) && (name == "" || configured.Machine(name) != nil) {
			serial++
			name = fmt.Sprint("node", serial)
		}
		cpus := min(left, machine.NodeCPUs)
		left -= cpus
		hello := &peer.Hello{Hardware: &rpc.Hardware{Cpus: cpus, MemoryMb: uint64(cpus) * memoryPerCPU}}
		r.apply(&fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: name, Hello: hello}}})
	}
	for _, m := range r.state.Layout().Machines {
		if m.Joined {
			r.meter.capacity += int64(m.Hardware.Cpus)
		}
	}
}

func (r *replay) arrival(j job) int64 { return beginning + (j.submit-r.origin)*second }

// nextEvent returns Never once no job is left to come or to end, since then nothing else can start.
func (r *replay) nextEvent() int64 {
	next := int64(fsm.Never)
	if len(r.arrivals) > 0 {
		next = r.arrival(r.arrivals[0])
	}
	if first, running := r.endings.Min(); running {
		next = min(next, first.at)
	}
	if next == fsm.Never {
		return next
	}
	return min(next, r.wake)
}

func (r *replay) endJobs() {
	for end, running := r.endings.Min(); running && end.at <= r.now; end, running = r.endings.Min() {
		r.endings.Delete(end)
		r.meter.inUse -= end.cpus
		attempt := r.state.Job(end.id).LastAttempt()
		report := &peer.Report{
			Id: &peer.AttemptId{JobId: end.id, Attempt: attempt.Number}, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED,
		}
		for _, allocation := range attempt.Allocations {
			r.apply(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: allocation.Node, Reports: []*peer.Report{report}}}})
			report.Ending = peer.Ending_ENDING_STOPPED // the script ran on the first node alone
		}
	}
}

var noScript = &fsm.Blob{Hash: []byte{0}, Content: []byte{}}

func (r *replay) submitJobs() {
	for ; len(r.arrivals) > 0 && r.arrival(r.arrivals[0]) <= r.now; r.arrivals = r.arrivals[1:] {
		j := r.arrivals[0]
		owner := &rpc.User{Uid: j.user, Name: fmt.Sprint("user", j.user)}
		spec := &rpc.JobSpec{
			Partitions: []string{r.state.Layout().Partition("").Name},
			Resources:  &rpc.Resources{Tasks: j.cpus, TimeLimit: fsm.Duration(j.limit * second)},
		}
		if failure := sched.Admit(r.state, spec, owner, r.now); failure != nil {
			r.meter.refuse(failure.Message)
			continue
		}
		submit := &fsm.Submit{Spec: spec, Owner: owner, Script: noScript, Environment: noScript}
		r.queued[r.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: submit}}).Id] = j
	}
}

// schedule plans until there is nothing to do, as the leader does. All jobs are in one partition, so
// none is ever preempted.
func (r *replay) schedule() {
	for {
		decisions := sched.Plan(r.state, r.now)
		if r.wake = decisions.Wake; decisions.Schedule == nil {
			return
		}
		starts := decisions.Schedule.Starts
		if held := r.apply(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: decisions.Schedule}}).Jobs.Changed; int(held) != len(starts) {
			panic(fmt.Sprintf("sim: the state machine took %d of %d starts", held, len(starts)))
		}
		for _, start := range starts {
			j := r.queued[start.JobId]
			delete(r.queued, start.JobId)
			end := ending{at: r.now + j.run*second, id: start.JobId}
			for _, allocation := range start.Allocations {
				end.cpus += int64(allocation.Cpus)
			}
			r.endings.Set(end)
			r.meter.inUse += end.cpus
			r.meter.start(j, time.Duration(r.now-r.arrival(j)))
		}
	}
}
