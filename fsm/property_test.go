package fsm

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/recurrence"
	"github.com/quorate/quorate/rpc/testseed"
)

var someNodes = []string{"n1", "n2", "n3"}

// TestRandomCommands applies the same commands, sound or stale or absurd, to a state that is only ever
// applied to and to one that is forked and restored at random points.
func TestRandomCommands(t *testing.T) {
	parsed, err := config.Parse([]byte(`{min_job_age: 30s, fence_program: /off, resume_wait: 10s, node_timeout: 5s,
		power: {idle_time: 5s, resume_timeout: 5s, suspend_program: /down, resume_program: /up}, licenses: [{name: lic, count: 2}],
		requeue: {launch_failure: 1, node_failure: 1, exit_codes: [75]}, partitions: [{name: batch, preempt: requeue, grace_time: 1s}]}`))
	if err != nil {
		t.Fatal(err)
	}
	reached := map[string]bool{}
	testseed.Rapid(t)
	rapid.Check(t, func(t *rapid.T) {
		defer withStepWork(pick(t, stepWork, 1, 50))()
		steady, shaken := New(), New()
		log := []*Command{{Op: &Command_Init{&Init{ClusterVersion: Version, Config: parsed}}}}
		for _, node := range someNodes {
			log = append(log, registration(node, "spool"))
		}
		now, frozen, frozenBytes := int64(time.Hour), New(), snapshotOf(t, New())
		for i := range 150 {
			if i == len(log) {
				log = append(log, randomCommand(t, steady, log))
			}
			now += int64(rapid.IntRange(0, 2).Draw(t, "seconds")) * int64(time.Second)
			log[i].Time = now
			first, _ := steady.Apply(uint64(i+1), 1, viaLog(t, log[i]))
			second, _ := shaken.Apply(uint64(i+1), 1, viaLog(t, log[i]))
			if !proto.Equal(first, second) {
				t.Fatalf("{%v} gave {%v} and {%v}", log[i], first, second)
			}
			checkInvariants(t, steady)
			noteReached(steady, reached)

			switch rapid.IntRange(0, 9).Draw(t, "disturbance") {
			case 8:
				shaken = restored(t, shaken)
			case 9:
				if !bytes.Equal(snapshotOf(t, frozen), frozenBytes) {
					t.Fatalf("a state changed after it was forked")
				}
				frozen, frozenBytes, shaken = shaken, snapshotOf(t, shaken), shaken.Fork()
			}
		}
		requireEqual(t, steady, shaken)
		for steady.HasBacklog() {
			steady.Apply(steady.Index()+1, 1, &Command{Time: now, Op: &Command_Tick{new(Tick)}})
		}
		checkInvariants(t, steady)
	})
	for _, wanted := range []string{"COMPLETED", "NODE_FAIL", "TIMEOUT", "DEADLINE", "JobHoldMaxRequeue", "DependencyNeverSatisfied", "preemption", "control", "span"} {
		if !reached[wanted] && !t.Failed() {
			t.Errorf("no run reached %s, so the commands are too tame", wanted)
		}
	}
}

func noteReached(s *State, reached map[string]bool) {
	reached["control"], reached["span"] = reached["control"] || s.unfinishedControls.Len() > 0, reached["span"] || s.untoldSpans.Len() > 0
	for job := range s.jobs.Values() {
		reached[job.State.Name()], reached[job.WaitReason().Name()], reached[job.LastAttempt().GetCause().Name()] = true, true, true
	}
}

func viaLog(t failer, cmd *Command) *Command {
	entry, err := proto.Marshal(cmd)
	if err != nil {
		t.Fatalf("%v", err)
	}
	decoded, err := Decode(entry)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return decoded
}

func registration(node, spool string) *Command {
	hello := &peer.Hello{SpoolId: spool, Hardware: &rpc.Hardware{Cpus: 4, MemoryMb: 4000, GpuTypes: []string{"", ""}}}
	return &Command{Op: &Command_RegisterNode{&RegisterNode{Node: node, Hello: hello}}}
}

func pick[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "") }

func upTo(t *rapid.T, most uint32) uint32 { return rapid.Uint32Range(0, most).Draw(t, "") }

// sometimes is true about once in n draws. Rapid favours the ends of a range, so it tests the middle.
func sometimes(t *rapid.T, n uint32) bool { return upTo(t, 1000)%n == n-1 }

func randomCommand(t *rapid.T, s *State, log []*Command) *Command {
	uid := upTo(t, 1)
	actor, node := &Actor{Uid: uid, Name: fmt.Sprint("u", uid), Admin: uid == 0}, pick(t, someNodes...)
	switch pick(t, "schedule", "report", "submit", "schedule", "report", "report", "control", "tick", "register", "node", "repeat", "confirm", "accounts", "update", "preempt", "hooks", "reserve", "cron") {
	case "cron":
		return randomCronCommand(t, s, actor, log[len(log)-1].Time)
	case "reserve":
		return randomReservation(t, log[len(log)-1].Time)
	case "submit":
		return &Command{Actor: actor, RequestId: fmt.Sprint(len(log)), Op: &Command_Submit{randomSubmit(t, s, actor, log[len(log)-1].Time)}}
	case "schedule":
		return &Command{Op: &Command_Schedule{&Schedule{PlannedAt: s.Index(), Starts: []*Start{randomStart(t, s), randomStart(t, s)}}}}
	case "preempt":
		start, claim := randomStart(t, s), new(Claim)
		for _, assignment := range s.Assignments(node) {
			claim.Victims = append(claim.Victims, &peer.AttemptId{JobId: assignment.JobId, Attempt: s.Job(assignment.JobId).LastAttempt().Number})
		}
		return &Command{Op: &Command_Schedule{&Schedule{
			PlannedAt: s.Index(), DroppedClaims: []uint64{randomID(t, s)}, Preemptions: []*Preemption{{JobId: start.JobId, Claim: claim}},
		}}}
	case "report":
		return &Command{Op: &Command_ReportAttempts{&ReportAttempts{Node: node, Reports: randomReports(t, s, node)}}}
	case "control":
		ref := &rpc.JobRef{Id: randomID(t, s)}
		if sometimes(t, 2) {
			ref.Tasks = randomTasks(t)
		}
		control := &ControlJobs{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, Verb: Verb(1 + upTo(t, 6)), Signal: &rpc.Signal{Number: 10}}
		control.SpecialExit = control.Verb == Verb_VERB_REQUEUE_HOLD && sometimes(t, 2)
		if sometimes(t, 6) {
			control.Filter = &rpc.JobFilter{Names: []string{pick(t, "a", "b")}}
		}
		if !actor.Admin && sometimes(t, 2) {
			actor.CoordinatedAccounts, actor.OthersHidden = []string{pick(t, "a", "b")}, sometimes(t, 2)
			control.Filter = pick(t, control.Filter, control.Filter, &rpc.JobFilter{Accounts: []string{"a", "b"}})
		}
		return &Command{Actor: actor, RequestId: fmt.Sprint(len(log)), Op: &Command_ControlJobs{control}}
	case "register":
		return registration(node, pick(t, "spool", "spool", "wiped"))
	case "node":
		if sometimes(t, 3) {
			return randomNodeLifeCommand(t, s, actor, node)
		}
		return pick(t,
			&Command{Actor: actor, Op: &Command_UpdateNodes{&UpdateNodes{Nodes: []string{node}, Action: rpc.NodeAction_NODE_ACTION_RESUME}}},
			&Command{Actor: actor, Op: &Command_UpdateNodes{&UpdateNodes{Nodes: []string{node}, Action: rpc.NodeAction(1 + upTo(t, 4))}}},
			&Command{Op: &Command_SetResponding{&SetResponding{Nodes: []string{node}, Responding: sometimes(t, 2)}}},
			&Command{Op: &Command_SetResponding{&SetResponding{Nodes: []string{node}, Unannounced: true}}},
			&Command{Op: &Command_BeginFence{&BeginFence{Node: node}}},
			&Command{Op: &Command_EndFence{&EndFence{Node: node, Run: s.Node(node).GetFence().GetRun(), Failure: pick(t, "", "no luck")}}},
			&Command{Op: &Command_UpdateNodes{&UpdateNodes{Nodes: []string{node}, Action: rpc.NodeAction_NODE_ACTION_DRAIN, Reason: "sick", Evict: true}}},
			&Command{Actor: actor, Op: &Command_UpdateNodes{&UpdateNodes{Nodes: []string{node}, Notes: &rpc.NodeNotes{Comment: new("new fan")}}}},
			&Command{Op: &Command_SetWitnesses{&SetWitnesses{Node: node, Witnesses: []string{"n9"}}}},
			&Command{Op: &Command_GiveUpNode{&GiveUpNode{Node: node, Epoch: uint64(upTo(t, 1)), Witnesses: []string{"n9"}}}})
	case "hooks":
		return randomHooks(t, s)
	case "repeat":
		return proto.CloneOf(pick(t, log...))
	case "accounts":
		put := &rpc.Accounts{Accounts: []*rpc.Account{{
			Name: pick(t, "a", "b"), Parent: pick(t, "root", "a", "b"), Terms: &rpc.Terms{Group: &rpc.Quota{RunningJobs: new(1 + upTo(t, 3))}},
		}}}
		if sometimes(t, 2) {
			return randomAllocation(t, s, log[len(log)-1].Time)
		}
		return &Command{Op: &Command_ChangeAccounts{&ChangeAccounts{Changes: pick(t, &rpc.AccountChanges{Put: put}, &rpc.AccountChanges{Delete: put})}}}
	case "update":
		if assignments := s.Assignments(node); len(assignments) > 0 && sometimes(t, 2) {
			return &Command{Actor: actor, Op: &Command_ShrinkAttempt{shrinkOf(s.Job(pick(t, assignments...).JobId), []string{node})}}
		}
		return &Command{Actor: actor, Op: &Command_UpdateJobs{randomUpdate(t, s, actor)}}
	case "confirm":
		if sometimes(t, 2) {
			return randomImport(t, s, int64(time.Hour))
		}
		return &Command{Op: &Command_ConfirmHistory{&ConfirmHistory{Through: s.History().Index}}}
	default:
		return &Command{Op: &Command_Tick{new(Tick)}}
	}
}

func randomReservation(t *rapid.T, now int64) *Command {
	r := &rpc.Reservation{Name: pick(t, "r", "s"), Nodes: pick(t, someNodes...), StartTime: Timestamp(now), EndTime: Timestamp(now + 5*int64(time.Second))}
	if sometimes(t, 2) {
		r.Cpus, r.Licenses = []*rpc.ReservedCpus{{Nodes: r.Nodes, Cpus: 2}}, []*rpc.License{{Name: "lic", Count: 1}}
	}
	if sometimes(t, 2) {
		r.Recurrence = &rpc.Recurrence{Period: rpc.RecurrencePeriod(1 + upTo(t, 4))}
		recurrence.Anchor(r)
	}
	return &Command{Op: &Command_PutReservation{&PutReservation{Reservation: r, Replace: sometimes(t, 2)}}}
}

// randomID favours recent jobs.
func randomID(t *rapid.T, s *State) uint64 {
	return max(s.NextJobID()-uint64(upTo(t, uint32(s.NextJobID()))), 2) - 1
}

func randomTasks(t *rapid.T) []*rpc.TaskRange {
	first := upTo(t, 3)
	return []*rpc.TaskRange{{First: first, Last: first + upTo(t, 3), Step: 1}}
}

func randomSubmit(t *rapid.T, s *State, actor *Actor, now int64) *Submit {
	spec := &rpc.JobSpec{Name: pick(t, "a", "b"), Account: pick(t, "", "a", "b"), Partitions: []string{"batch"}, Resources: new(rpc.Resources), NoRequeue: sometimes(t, 4)}
	spec.AutoResume, spec.NoKill = !spec.NoRequeue && sometimes(t, 3), sometimes(t, 4)
	spec.Priority, spec.Resources.ExclusiveUser = pick[uint32](t, 0, 0, 7), sometimes(t, 4)
	if sometimes(t, 2) {
		spec.Array = &rpc.ArraySpec{Tasks: randomTasks(t), Throttle: upTo(t, 2)}
	}
	if sometimes(t, 4) {
		spec.Resources.Licenses = []*rpc.License{{Name: "lic", Count: 1}}
	}
	if sometimes(t, 5) {
		spec.BeginTime = Timestamp(now + 5*int64(time.Second))
	}
	if sometimes(t, 5) {
		spec.Resources.Deadline = Timestamp(now + 20*int64(time.Second))
	}
	if sometimes(t, 2) {
		spec.Dependencies = &rpc.Dependencies{Any: sometimes(t, 3), CancelIfNever: sometimes(t, 3)}
		for range 1 + upTo(t, 1) {
			condition := &rpc.Dependency{Kind: rpc.DependencyKind(1 + upTo(t, 5)), JobId: randomID(t, s)}
			if condition.Kind == singleton {
				condition.JobId = 0
			} else if condition.Kind != corresponding && sometimes(t, 3) {
				condition.Task = new(upTo(t, 3))
			}
			if condition.Kind == after && sometimes(t, 2) {
				condition.Delay = Duration(int64(pick(t, time.Second, time.Hour)))
			}
			spec.Dependencies.Conditions = append(spec.Dependencies.Conditions, condition)
		}
	}
	script := NewBlob([]byte(pick(t, "#!/bin/sh", "#!/bin/bash")))
	if sometimes(t, 5) {
		script.Content = nil
	}
	submit := &Submit{Spec: spec, Owner: &rpc.User{Uid: actor.Uid, Name: actor.Name}, Script: script, Environment: NewBlob([]byte("A=1\x00")), Hold: sometimes(t, 8)}
	if sometimes(t, 3) {
		submit.EnvironmentDiff = DiffEnvironment(submit.Environment.Content, []byte("A=1\x00B=2\x00"))
	}
	return submit
}

// randomUpdate gives a waiting job another name and account, or other dependencies.
func randomUpdate(t *rapid.T, s *State, actor *Actor) *UpdateJobs {
	job := s.Job(randomID(t, s))
	if job.GetState() != pending {
		return new(UpdateJobs)
	}
	update := &Update{JobId: job.Id, State: job.State, Was: job.Spec(), Spec: job.Spec()}
	other := randomSubmit(t, s, actor, 0).Spec
	if sometimes(t, 2) {
		update.Spec.Dependencies, update.Fields = other.Dependencies, []string{FieldDependencies}
	} else {
		update.Spec.Name, update.Spec.Account = other.Name, other.Account
	}
	if job.ArrayId != 0 && sometimes(t, 2) {
		update.Tasks = randomTasks(t)
	}
	return &UpdateJobs{Updates: []*Update{update}}
}

// randomStart pays no heed to what is free.
func randomStart(t *rapid.T, s *State) *Start {
	ids := []uint64{randomID(t, s)}
	for group := range s.Groups() {
		for job := range s.Queue(group) {
			ids = append(ids, job.Id)
		}
	}
	for job := range s.Keeping() {
		ids = append(ids, job.Id)
	}
	slices.Reverse(ids)
	start := &Start{JobId: pick(t, ids...), Partition: "batch", Billing: 1500, TimeLimit: pick(t, 0, int64(time.Minute))}
	start.Guarded = sometimes(t, 4)
	if sometimes(t, 4) {
		start.MagneticReservation = "r"
	}
	start.Attempt = s.Job(start.JobId).LastAttempt().GetNumber() + pick[uint32](t, 1, 1, 1, 0)
	for range 1 + upTo(t, 1) {
		allocation := &rpc.Allocation{Node: pick(t, someNodes...), Cpus: 1 + upTo(t, 2), MemoryMb: 1000 * uint64(upTo(t, 3))}
		if sometimes(t, 3) {
			allocation.GpuIndexes = []uint32{upTo(t, 2)}
		}
		start.Allocations = append(start.Allocations, allocation)
	}
	return start
}

func randomReports(t *rapid.T, s *State, node string) []*peer.Report {
	var reports []*peer.Report
	for _, assignment := range s.Assignments(node) {
		id := &peer.AttemptId{JobId: assignment.JobId, Attempt: s.Job(assignment.JobId).LastAttempt().Number - pick[uint32](t, 0, 0, 0, 1)}
		reports = append(reports, &peer.Report{
			Id: id, Phase: pick(t, peer.Phase_PHASE_ENDED, peer.Phase_PHASE_RUNNING, peer.Phase_PHASE_READY),
			Ending: peer.Ending(1 + upTo(t, 9)), Ran: sometimes(t, 2), ExitCode: pick[uint32](t, 0, 1, 75), Unkillable: sometimes(t, 50),
		})
	}
	return reports
}
