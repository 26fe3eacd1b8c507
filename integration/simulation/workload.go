package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/admission"
)

// tryAgain is the exit status that asks for a requeue.
const tryAgain = 75

var (
	users = []*rpc.User{
		{Uid: 1001, Name: "user1", Group: &rpc.Group{Name: "staff"}},
		{Uid: 1002, Name: "user2", Group: &rpc.Group{Name: "staff"}},
	}
	root   = &fsm.Actor{Name: "root", Admin: true}
	script = fsm.NewBlob([]byte("#!/bin/sh\n"))
)

func (w *world) configuration(lease time.Duration) *rpc.Config {
	cluster, partition := w.resumingKeys()
	parsed, err := config.Parse(fmt.Appendf(nil, `
partitions:
  - {name: low, default: true, tier: 1, preempt: requeue, grace_time: %ds}
  - {name: high, tier: 2%s}
scheduler: {reservations: %d}
requeue: {exit_codes: [%d], exit_code: 2}
node_timeout: %ds
kill_wait: %v
min_job_age: %ds
%s`, pick(w, 0, 1), partition, pick(w, 1, 32), tryAgain, int(lease.Seconds()), killWait, pick(w, 5, 300), cluster))
	must(err)
	return parsed
}

// submission is one sbatch.
type submission struct {
	tasks    uint32
	length   time.Duration
	status   uint32
	requeues uint32 // how many attempts ask for one
	hangs    bool   // in its first attempt

	id       uint64 // in the log
	printed  bool
	requeued bool // by a user, or may have been
	recorded uint32
}

// scriptRun returns how long an attempt's script runs, and its exit status.
func (s *submission) scriptRun(attempt uint32) (time.Duration, uint32) {
	if s.hangs && attempt == 1 {
		return 24 * time.Hour, 0
	}
	if attempt <= s.requeues {
		return s.length / 4, tryAgain
	}
	return s.length, s.status
}

// call is a client's request: it is sent again, under the same id, until an answer comes. Copies are lost,
// come late, and reach deposed leaders. prepare may refuse it by returning nil.
func (w *world) call(actor *fsm.Actor, prepare func(*term) *fsm.Command, answer func(*fsm.Result) (done bool)) {
	w.requests++
	w.calling++
	id, answered := fmt.Sprint("r", w.requests), false
	serve := func(t *term) {
		result := t.state.Answer(actor, id, 0)
		if result == nil {
			if cmd := prepare(t); cmd == nil {
				result = &fsm.Result{Failure: new(rpc.Failure)}
			} else {
				cmd.Actor, cmd.RequestId = actor, id
				result, _ = t.Propose(background, cmd) // without a result, the client tries again
			}
		}
		if result != nil && !answered && (w.healed || w.chance(0.9)) && answer(result) {
			answered = true
			w.calling--
		}
	}
	deliver := func() {
		if leaders := w.leaders(); len(leaders) > 0 {
			t := pick(w, leaders...)
			t.spawn(func(*task) { serve(t) })
		}
	}
	var try func()
	try = func() {
		if !answered {
			w.after(w.latency(), nil, deliver)
			if w.chance(0.1) {
				w.after(pick(w, w.latency(), w.upTo(w.lease)), nil, deliver)
			}
			w.after(w.upTo(w.lease/2), nil, try)
		}
	}
	try()
}

// command is a call of root's whose answer does not matter.
func (w *world) command(cmd *fsm.Command) {
	w.call(root, func(*term) *fsm.Command { return cmd }, func(*fsm.Result) bool { return true })
}

func (w *world) submit() {
	s := &submission{
		tasks: 1, length: w.upTo(pick(w, w.lease/10, w.lease, w.lease, 5*w.lease)),
		status: pick[uint32](w, 0, 0, 0, 0, 1), requeues: pick[uint32](w, 0, 0, 0, 0, 0, 0, 1, 3),
	}
	spec := &rpc.JobSpec{
		Name: fmt.Sprint("s", len(w.submitted)), Partitions: []string{pick(w, "low", "low", "low", "high")}, Qos: accounts.NormalQos,
		NoRequeue: w.chance(0.15), WorkDir: []byte("/"),
		Resources: &rpc.Resources{
			MinNodes: min(pick[uint32](w, 1, 1, 1, 2, 3), uint32(len(w.nodes))), TasksPerNode: 1, CpusPerTask: pick[uint32](w, 1, 1, 2, 2),
			GpusPerNode: pick[uint32](w, 0, 0, 0, 1), Memory: &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: pick[uint64](w, 500, 500, 3000)},
			TimeLimit: fsm.Duration(int64(pick(w, 8*w.lease, 2*s.length+time.Second, w.lease))),
		},
	}
	if earlier := w.printedJob(); earlier != nil && w.chance(0.25) {
		kind := pick(w, rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK, rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY)
		spec.Dependencies = &rpc.Dependencies{Conditions: []*rpc.Dependency{{Kind: kind, JobId: earlier.id}}, CancelIfNever: true}
	}
	if w.chance(0.2) {
		s.tasks, s.length = pick[uint32](w, 2, 4), min(s.length, w.lease)
		spec.Array = &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 1, Last: s.tasks, Step: 1}}, Throttle: pick[uint32](w, 0, 2)}
	}
	w.askForHealing(s, spec)
	owner := pick(w, users...)
	w.submissions[spec.Name], w.submitted = s, append(w.submitted, s)
	w.call(&fsm.Actor{Uid: owner.Uid, Name: owner.Name}, func(t *term) *fsm.Command {
		admitted, failure := admission.Admit(t.state, admission.Request{Owner: owner, Spec: spec}, t.Now().UnixNano())
		if failure != nil {
			return nil
		}
		return &fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: admitted, Owner: owner, Script: script, Environment: script}}}
	}, func(result *fsm.Result) bool {
		s.printed = result.Failure == nil
		if s.printed {
			w.note("job id printed", spec.Name)
			if result.Id != s.id {
				w.fail(neverLost, "submission %s was told id %d, and the log has it as %d", spec.Name, result.Id, s.id)
			}
		}
		return true
	})
}

// printedJob returns some submission whose id is known, or nil.
func (w *world) printedJob() *submission {
	if len(w.submitted) > 0 {
		if s := pick(w, w.submitted...); s.printed {
			return s
		}
	}
	return nil
}

func control(id uint64, verb fsm.Verb) *fsm.Command {
	filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}
	return &fsm.Command{Op: &fsm.Command_ControlJobs{ControlJobs: &fsm.ControlJobs{Filter: filter, Verb: verb}}}
}

func update(n *node, action rpc.NodeAction) *fsm.Command {
	return &fsm.Command{Op: &fsm.Command_UpdateNodes{UpdateNodes: &fsm.UpdateNodes{Nodes: []string{n.name}, Action: action, Reason: "a test"}}}
}

// changeSomething does something to a job, or changes the configuration.
func (w *world) changeSomething() {
	if s := w.printedJob(); s != nil && w.chance(0.8) {
		verb := pick(w, fsm.Verb_VERB_CANCEL, fsm.Verb_VERB_HOLD, fsm.Verb_VERB_RELEASE, fsm.Verb_VERB_REQUEUE, fsm.Verb_VERB_REQUEUE_HOLD)
		s.requeued = s.requeued || verb == fsm.Verb_VERB_REQUEUE || verb == fsm.Verb_VERB_REQUEUE_HOLD
		w.command(control(s.id, verb))
		return
	}
	w.reconfigure()
}

func (w *world) reconfigure() {
	w.command(&fsm.Command{Op: &fsm.Command_SetConfig{SetConfig: &fsm.SetConfig{Config: w.configuration(pick(w, w.lease/2, w.lease, 2*w.lease))}}})
}

// repair is an administrator after the faults, who resumes nodes and releases jobs.
func (w *world) repair() {
	if slices.ContainsFunc(w.audit.state.Config().GetPartitions(), func(p *rpc.PartitionConfig) bool { return p.Spares > 0 }) {
		w.reconfigure()
	}
	for _, n := range w.nodes {
		w.releaseStranded(n)
	}
	for _, n := range w.present() {
		if record := w.audit.state.Node(n.name); record.Draining() != nil || record.GetDown() != nil {
			w.command(update(n, rpc.NodeAction_NODE_ACTION_RESUME))
		}
	}
	for _, expected := range w.audit.jobs {
		if expected.job.State == pending && expected.job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED {
			w.command(control(expected.job.Id, fsm.Verb_VERB_RELEASE))
		}
	}
}

// unfinished says what keeps the cluster from being at rest, or "".
func (w *world) unfinished() string {
	if w.calling > 0 {
		return "a request has no answer"
	}
	for _, expected := range w.audit.jobs {
		if !expected.job.State.Finished() {
			return fmt.Sprint("job ", expected.job.Id, " is ", expected.job.State.Name())
		}
	}
	if atRisk := w.audit.state.NodesAtRisk(); len(atRisk) > 0 {
		return fmt.Sprint(atRisk, " would not survive an outage")
	}
	for _, n := range w.present() {
		if !w.audit.state.Node(n.name).InService() {
			return n.name + " is not in service"
		}
		if len(n.keepers) != 1 || slices.ContainsFunc(n.keepers, func(k *keeper) bool { return k.dead || len(k.parts) > 0 }) {
			return n.name + " has not cleaned up after its attempts and keepers"
		}
	}
	if n := w.couldBeStranded(); n != nil {
		return n.name + " has too many witnesses among the nodes that joined with it"
	}
	return ""
}
