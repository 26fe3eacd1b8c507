package sched

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/recurrence"
	"github.com/quorate/quorate/server/fairshare"
)

var update = flag.Bool("update", false, "rewrite the expected lines of the scenarios")

// TestScenarios runs each file in testdata. testdata/README.md describes their language.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := &scenario{cluster: newCluster(t), runTimes: map[uint64]int64{}}
			got := s.play(string(want))
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := gocmp.Diff(string(want), got); diff != "" {
				t.Errorf("%s (-want +got; -update rewrites it):\n%s", file, diff)
			}
		})
	}
}

type scenario struct {
	*cluster
	out      strings.Builder
	runTimes map[uint64]int64 // by the id that the submission returned
}

func (s *scenario) say(format string, args ...any) {
	s.out.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
}

// play returns the script with what really happened in place of its expected lines.
func (s *scenario) play(script string) string {
	lines := strings.Split(strings.TrimSuffix(script, "\n"), "\n")
	for i := 0; i < len(lines); i++ {
		line, isCommand := strings.CutPrefix(lines[i], "> ")
		if isCommand || line == "" || line[0] == '#' {
			s.out.WriteString(lines[i] + "\n")
		}
		if !isCommand {
			continue
		}
		if block := map[string]func(string){"config": s.configure, "accounts": s.putAccounts}[line]; block != nil {
			var document string
			for ; i+1 < len(lines) && strings.HasPrefix(lines[i+1], "  "); i++ {
				document += lines[i+1] + "\n"
			}
			s.out.WriteString(document)
			block(document)
		} else {
			words := strings.Fields(line)
			s.do(words[0], words[1:])
		}
	}
	return s.out.String()
}

func (s *scenario) do(verb string, args []string) {
	switch verb {
	case "nodes":
		hardware := &rpc.Hardware{Cpus: 8, MemoryMb: 16384}
		s.fill(hardware, args[1:])
		s.join(args[0], hardware)
	case "drain", "down", "resume":
		s.update(args[0], rpc.NodeAction(rpc.NodeAction_value["NODE_ACTION_"+strings.ToUpper(verb)]), strings.Join(args[1:], " "))
	case "power":
		s.runPower(strings.Join(args, " "))
	case "off":
		s.powerOff(args[0])
	case "stall":
		s.end(s.job(args[0]), peer.Ending_ENDING_STALLED)
	case "confirm":
		s.confirmEnd(s.job(args[0]))
	case "shrink":
		s.shrink(s.job(args[0]), layout.Expand(args[1]))
	case "clean":
		s.report(s.job(args[0]), layout.Expand(args[1]), peer.Phase_PHASE_ENDED, peer.Ending_ENDING_STOPPED)
	case "reserve":
		s.reserve(args)
	case "grant":
		grant := new(rpc.Grant)
		s.fill(grant, args)
		changes := &rpc.AccountChanges{Put: &rpc.Accounts{Grants: []*rpc.Grant{grant}}}
		s.apply(&fsm.Command{Op: &fsm.Command_ChangeAccounts{ChangeAccounts: &fsm.ChangeAccounts{Changes: changes}}})
	case "submit":
		s.submitAll(args)
	case "plan":
		s.planAloud()
	case "advance":
		s.advance(s.span(args[0]))
	case "end":
		s.end(s.job(args[0]), peer.Ending_ENDING_EXITED)
	case "fail-launch":
		s.end(s.job(args[0]), peer.Ending_ENDING_LAUNCH_FAILED)
	case "lack-path":
		s.lackPath(s.job(args[0]))
	case "hold", "release":
		filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: s.job(args[0]).Id}}}
		control := &fsm.ControlJobs{Filter: filter, Verb: fsm.Verb(fsm.Verb_value["VERB_"+strings.ToUpper(verb)])}
		s.apply(&fsm.Command{Actor: &fsm.Actor{Name: "root", Admin: true}, Op: &fsm.Command_ControlJobs{ControlJobs: control}})
	case "queue":
		s.queue(args)
	case "why":
		for _, sentence := range NewForecast(s.state, s.now).ExplainJob(s.job(args[0])).Sentences {
			s.say("%s", sentence)
		}
	case "why-node":
		for _, sentence := range NewForecast(s.state, s.now).ExplainNode(args[0]).Sentences {
			s.say("%s", sentence)
		}
	case "shares":
		for _, share := range fairshare.Shares(s.state.UsageAt(s.now), args[0])[1:] {
			text := fmt.Sprintf("%s: %s, usage %.0f", strings.Join(share.Path, "/"), count(share.Shares, "share"), share.Usage)
			if share.Rank != 0 {
				text += fmt.Sprintf(", rank %d, factor %.3f", share.Rank, share.Factor)
			}
			s.say("%s", text)
		}
	case "priorities":
		for _, job := range s.pending() {
			for _, p := range NewForecast(s.state, s.now).Priorities(job) {
				s.say("%d in %s: %d = age %d + size %d + partition %d + small_area %d + fairshare %d + qos %d - nice %d%s",
					p.JobId, p.Partition, p.Priority, p.Age, p.Size, p.PartitionFactor, p.SmallArea, p.Fairshare, p.Qos, p.Nice, rareParts(p))
			}
		}
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
}

func (s *scenario) powerOff(nodes string) {
	s.apply(&fsm.Command{Op: &fsm.Command_SetResponding{SetResponding: &fsm.SetResponding{Nodes: layout.Expand(nodes)}}})
	s.update(nodes, rpc.NodeAction_NODE_ACTION_OFF, "off")
}

// confirmEnd has the nodes of a job that is being stopped say that it is gone.
func (s *scenario) confirmEnd(job *fsm.Job) {
	s.report(job, layout.Expand(fsm.NodeList(job.LastAttempt().Allocations)), peer.Phase_PHASE_ENDED, peer.Ending_ENDING_STOPPED)
}

// shrink has a job, whose prologs pass first, drop some nodes.
func (s *scenario) shrink(job *fsm.Job, nodes []string) {
	attempt := job.LastAttempt()
	s.report(job, layout.Expand(fsm.NodeList(attempt.Allocations)), peer.Phase_PHASE_READY, peer.Ending_ENDING_UNSPECIFIED)
	shrink := &fsm.ShrinkAttempt{JobId: job.Id, Attempt: attempt.Number, Resizes: uint32(len(attempt.Resizes)), Nodes: nodes}
	s.apply(&fsm.Command{Actor: &fsm.Actor{Name: "root", Admin: true}, Op: &fsm.Command_ShrinkAttempt{ShrinkAttempt: shrink}})
}

func (s *scenario) report(job *fsm.Job, nodes []string, phase peer.Phase, ending peer.Ending) {
	report := &peer.Report{Id: job.AttemptID(), Phase: phase, Ending: ending, Ran: true}
	for _, node := range nodes {
		s.apply(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: node, Reports: []*peer.Report{report}}}})
	}
}

func (s *scenario) number(text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return n
}

func (s *scenario) span(text string) int64 {
	d, err := units.ParseDuration(text)
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return int64(d)
}

func (s *scenario) job(id string) *fsm.Job { return s.state.Job(s.number(id)) }

// fill sets a message's fields from words such as tasks=4, time_limit=1h or exclusive.
func (s *scenario) fill(message proto.Message, words []string) {
	m := message.ProtoReflect()
	for _, word := range words {
		name, text, _ := strings.Cut(word, "=")
		field := m.Descriptor().Fields().ByName(protoreflect.Name(name))
		switch {
		case field == nil:
			s.t.Fatalf("%s has no field %s", m.Descriptor().Name(), name)
		case field.IsList():
			for item := range strings.SplitSeq(text, ",") {
				m.Mutable(field).List().Append(s.value(field, item))
			}
		default:
			m.Set(field, s.value(field, text))
		}
	}
}

func (s *scenario) value(field protoreflect.FieldDescriptor, text string) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(true)
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text)
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(s.number(text)))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(uint32(s.number(text)))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOfUint64(s.number(text))
	}
	switch field.Message().Name() {
	case "Duration":
		return protoreflect.ValueOfMessage(cmp.Or(fsm.Duration(s.span(text)), new(durationpb.Duration)).ProtoReflect())
	case "Timestamp":
		return protoreflect.ValueOfMessage(fsm.Timestamp(s.now + s.span(text)).ProtoReflect())
	case "GenericResource": // NAME:TYPE:COUNT
		parts := strings.Split(text, ":")
		count, err := units.ParseCount(parts[2])
		if err != nil {
			s.t.Fatalf("%v", err)
		}
		return protoreflect.ValueOfMessage((&rpc.GenericResource{Name: parts[0], Type: parts[1], Count: count}).ProtoReflect())
	default:
		name, seats, _ := strings.Cut(text, ":")
		return protoreflect.ValueOfMessage((&rpc.License{Name: name, Count: uint32(s.number(seats))}).ProtoReflect())
	}
}

func rareParts(p *rpc.JobPriority) (text string) {
	if p.Association > 0 {
		text += fmt.Sprint(" + association ", p.Association)
	}
	if p.Guard > 0 {
		text += fmt.Sprint(" + guard ", p.Guard)
	}
	if p.Fixed {
		text += ", as set"
	}
	return text
}

func (s *scenario) reserve(words []string) {
	r, nodes := new(rpc.Reservation), uint32(0)
	var cores *rpc.CoreCount
	var ignoreJobs bool
	for _, word := range words {
		switch name, text, _ := strings.Cut(word, "="); name {
		case "count":
			nodes = uint32(s.number(text))
		case "ignore_jobs":
			ignoreJobs = true
		case "cores", "cpus":
			cores = new(rpc.CoreCount)
			s.fill(cores, []string{word})
		case "repeats":
			r.Recurrence = &rpc.Recurrence{Period: rpc.RecurrencePeriod(rpc.RecurrencePeriod_value["RECURRENCE_PERIOD_"+strings.ToUpper(text)])}
		default:
			s.fill(r, []string{word})
		}
	}
	if r.Recurrence != nil {
		recurrence.Anchor(r)
	}
	var failure *rpc.Failure
	if partition := s.state.Layout().Partition(""); cores != nil {
		failure = PickCores(s.state, r, cores, partition, nodes, false)
	} else if nodes > 0 {
		r.Nodes, failure = PickNodes(s.state, r, partition, nodes, false)
	}
	if failure == nil {
		failure = s.attempt(&fsm.Command{Op: &fsm.Command_PutReservation{PutReservation: &fsm.PutReservation{Reservation: r, IgnoreJobs: ignoreJobs}}}).Failure
	}
	switch {
	case failure != nil:
		s.refused(failure)
	case cores != nil:
		for _, part := range r.Cpus {
			s.say("picked %s of %s", count(part.Cpus, "CPU"), part.Nodes)
		}
	case nodes > 0:
		s.say("picked %s", r.Nodes)
	}
}

func (s *scenario) refused(failure *rpc.Failure) {
	s.say("%s: %s", strings.TrimPrefix(failure.Problem.String(), "PROBLEM_"), failure.Message)
}

func (s *scenario) submitAll(words []string) {
	spec := &rpc.JobSpec{Resources: new(rpc.Resources)}
	user, copies, hold, runTime := "alice", uint64(1), false, int64(0)
	s.groups = nil
	for _, word := range words {
		switch name, text, _ := strings.Cut(word, "="); name {
		case "group":
			s.groups = append(s.groups, &rpc.Group{Name: text})
		case "user":
			user = text
		case "copies":
			copies = s.number(text)
		case "hold":
			hold = true
		case "runs":
			runTime = s.span(text)
		case "array":
			size, throttle, _ := strings.Cut(text, "%")
			spec.Array = &rpc.ArraySpec{
				Tasks: []*rpc.TaskRange{{First: 1, Last: uint32(s.number(size)), Step: 1}}, Throttle: uint32(s.number(cmp.Or(throttle, "0"))),
			}
		case "afterok":
			condition := &rpc.Dependency{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK, JobId: s.number(text)}
			spec.Dependencies = &rpc.Dependencies{Conditions: []*rpc.Dependency{condition}}
		case "partitions", "account", "qos", "nice", "priority", "begin_time", "no_requeue", "auto_resume":
			s.fill(spec, []string{word})
		default:
			s.fill(spec.Resources, []string{word})
		}
	}
	first := s.state.NextJobID()
	for range copies {
		id, failure := s.submit(user, spec, hold)
		if failure != nil {
			s.refused(failure)
			return
		}
		if runTime != 0 {
			s.runTimes[id] = runTime
		}
	}
	if copies == 1 {
		s.say("job %d", first)
	} else {
		s.say("jobs %d-%d", first, first+copies-1)
	}
}

// planAloud plans until there is nothing to do, and returns when to plan again.
func (s *scenario) planAloud() int64 {
	for {
		decisions := s.plan()
		if decisions.Schedule == nil {
			return decisions.Wake
		}
		for _, id := range decisions.Schedule.DroppedClaims {
			s.say("%s job %d drops its claim", clock(s.now), id)
		}
		for _, start := range decisions.Schedule.Starts {
			s.say("%s job %d starts %s", clock(s.now), start.JobId, s.describe(start))
		}
		for _, preemption := range decisions.Schedule.Preemptions {
			if len(preemption.Claim.Victims) == 0 {
				s.say("%s job %d claims %s", clock(s.now), preemption.JobId, fsm.NodeList(preemption.Claim.Allocations))
				continue
			}
			var victims []string
			for _, victim := range preemption.Claim.Victims {
				victims = append(victims, fmt.Sprint(victim.JobId))
			}
			s.say("%s job %d preempts %s for %s", clock(s.now), preemption.JobId, strings.Join(victims, ","), fsm.NodeList(preemption.Claim.Allocations))
		}
	}
}

func (s *scenario) describe(start *fsm.Start) string {
	var parts []string
	for _, a := range start.Allocations {
		part := fmt.Sprintf("%s (%s, %s, %s", a.Node, count(a.Tasks, "task"), count(a.Cpus, "CPU"), size(int64(a.MemoryMb)))
		if len(a.GpuIndexes) > 0 {
			part += fmt.Sprint(", GPUs ", a.GpuIndexes)
		}
		if len(a.SocketCpus) > 0 {
			part += fmt.Sprint(", by socket ", a.SocketCpus)
		}
		if len(a.GpuShards) > 0 {
			part += fmt.Sprint(", shards ", a.GpuShards)
		}
		for _, gres := range a.Gres {
			part += ", " + amount(int64(gres.Count)) + " of " + gresLabel(gres)
		}
		parts = append(parts, part+")")
	}
	text := "on " + strings.Join(parts, ", ")
	if len(s.state.Layout().Partitions) > 1 {
		text = "in " + start.Partition + " " + text
	}
	if start.TimeLimit != 0 {
		text += " for " + duration(start.TimeLimit)
	}
	if start.MagneticReservation != "" {
		text += " in reservation " + start.MagneticReservation
	}
	if start.Guarded {
		text += " by the guard"
	}
	return text + " " + Spread(s.state.Layout(), s.state.Job(start.JobId).Shape.Resources, start.Allocations)
}

// advance lets time pass as a leader would: it plans only when a job ends, or when it was told to wake.
func (s *scenario) advance(by int64) {
	endOf := func(r fsm.Running) int64 {
		if runTime := s.runTimes[cmp.Or(r.Job.ArrayId, r.Job.Id)]; runTime != 0 {
			return min(r.End, fsm.Nanos(r.Job.LastAttempt().StartTime)+runTime)
		}
		return r.End
	}
	for until := s.now + by; ; {
		next := s.planAloud()
		if pending, _ := s.state.JobCounts(); pending > 0 {
			next = min(next, s.state.NextTick())
		}
		for _, r := range s.running() {
			next = min(next, endOf(r))
		}
		s.now = min(next, until)
		if next > until {
			return
		}
		for _, r := range s.running() {
			if endOf(r) <= s.now {
				s.end(r.Job, peer.Ending_ENDING_EXITED)
			}
		}
		s.tick()
	}
}

func (s *scenario) queue(ids []string) {
	var jobs []*fsm.Job
	for _, id := range ids {
		jobs = append(jobs, s.job(id))
	}
	if jobs == nil {
		jobs = s.pending()
	}
	forecast := NewForecast(s.state, s.now)
	for _, job := range jobs {
		o := forecast.Outlook(job, false)
		text := job.Label() + " " + o.Reason.Name()
		if o.Start != 0 {
			text += " at " + clock(o.Start)
		}
		if o.Nodes != "" {
			text += " on " + o.Nodes
		}
		if o.Detail != "" {
			text += ": " + o.Detail
		}
		s.say("%s", text)
	}
}
