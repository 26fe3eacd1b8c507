package fsm

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

var update = flag.Bool("update", false, "rewrite the expected parts of the scenarios in testdata")

// TestScenarios runs each file in testdata. A line that starts with "> " is a step, and the lines
// after it are what it prints; see scenario.step for the steps. The state goes through a snapshot
// after every command.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := &scenario{t: t, state: New(), now: int64(time.Hour)}
			s.apply(&Command{Op: &Command_Init{&Init{ClusterVersion: Version, Config: s.parseConfig("")}}})
			for line := range strings.Lines(string(want)) {
				step, isStep := strings.CutPrefix(line, "> ")
				if isStep || line == "\n" || line[0] == '#' {
					s.out.WriteString(line)
				}
				if isStep {
					s.step(strings.Fields(step))
				}
			}
			if *update {
				if err := os.WriteFile(path, []byte(s.out.String()), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(want), s.out.String()); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

type scenario struct {
	t      testing.TB
	state  *State
	now    int64
	out    strings.Builder
	saved  []byte   // the last backup
	queued *Command // the last QueueCronRuns
}

var (
	users       = []string{"root", "alice", "bob", "carol"} // by uid
	verbs       = []string{"", "cancel", "signal", "hold", "uhold", "release", "requeue", "requeuehold"}
	nodeActions = []string{"", "drain", "resume", "down", "off", "undrain", "reboot", "cancel_reboot"}
	endings     = []string{"", "exit", "stopped", "timeout", "rejected", "unlaunched", "prolog", "fenced", "lost", "oom", "stalled"}
	kinds       = []string{"", "after", "afterany", "afterok", "afternotok", "aftercorr", "singleton"}
)

// step takes a verb, its arguments, and then options as key=value.
func (s *scenario) step(words []string) {
	options := map[string]string{"as": "alice"}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		options[key] = value
	}
	actor := &Actor{Uid: uint32(slices.Index(users, options["as"])), Name: options["as"], Admin: options["as"] == "root"}
	_, actor.OthersHidden = options["private"]
	actor.CoordinatedAccounts = strings.Fields(options["coordinates"])
	switch verb, args := words[0], words[1:]; {
	case verb == "config": // YAML
		s.apply(&Command{Op: &Command_SetConfig{&SetConfig{Config: s.parseConfig(strings.Join(args, " "))}}})
	case verb == "join": // NODES [spool=] [boot=]
		for _, node := range layout.Expand(args[0]) {
			cmd := registration(node, options["spool"])
			cmd.GetRegisterNode().Hello.BootId = options["boot"]
			s.apply(cmd)
		}
	case verb == "put" || verb == "delete": // Accounts, in protobuf's text format
		accounts := new(rpc.Accounts)
		if err := prototext.Unmarshal([]byte(strings.Join(args, " ")), accounts); err != nil {
			s.t.Fatal(err)
		}
		changes := map[string]*rpc.AccountChanges{"put": {Put: accounts}, "delete": {Delete: accounts}}[verb]
		s.apply(&Command{Op: &Command_ChangeAccounts{&ChangeAccounts{Changes: changes}}})
	case verb == "reset" || verb == "refund" || verb == "balances":
		s.allocationStep(verb, args, actor)
	case verb == "rename": // JOB NAME
		job := s.job(args[0])
		spec := job.Spec()
		spec.Name = args[1]
		change := &Update{JobId: job.Id, Tasks: s.ref(args[0]).Tasks, State: job.State, Was: job.Spec(), Spec: spec, Fields: []string{"name"}}
		s.apply(&Command{Actor: actor, Op: &Command_UpdateJobs{&UpdateJobs{Updates: []*Update{change}}}})
	case verb == "limit": // JOB DURATION
		job := s.job(args[0])
		spec := job.Spec()
		spec.Resources.TimeLimit = Duration(s.duration(args[1]))
		change := &Update{JobId: job.Id, State: job.State, Was: job.Spec(), Spec: spec, Fields: []string{FieldTimeLimit}}
		s.apply(&Command{Actor: actor, Op: &Command_UpdateJobs{&UpdateJobs{Updates: []*Update{change}}}})
	case verb == "shrink": // JOB NODES: those that it drops
		s.apply(&Command{Actor: actor, Op: &Command_ShrinkAttempt{shrinkOf(s.job(args[0]), layout.Expand(args[1]))}})
	case verb == "submit":
		s.submit(actor, options)
	case verb == "start": // JOB NODES
		s.start(s.job(args[0]), args[1])
	case verb == "preempt": // VICTIM for JOB
		victim := s.job(args[0])
		claim := &Claim{Victims: []*peer.AttemptId{{JobId: victim.Id, Attempt: victim.LastAttempt().Number}}}
		s.apply(&Command{Op: &Command_Schedule{&Schedule{PlannedAt: s.state.Index(), Preemptions: []*Preemption{{JobId: s.job(args[2]).Id, Claim: claim}}}}})
	case verb == "report": // NODE JOB ready|running|ENDING [code=] [attempt=] [unkillable] [epilog=] [rare] [lost=] [ran=]
		s.report(args[0], s.job(args[1]), args[2], options)
	case verb == "run": // JOB NODE ENDING [code=] [rare]: start and report
		s.start(s.job(args[0]), args[1])
		assignments := s.state.Assignments(args[1])
		s.report(args[1], s.state.Job(assignments[len(assignments)-1].JobId), args[2], options)
	case verb == "giveup": // NODE
		s.apply(&Command{Op: &Command_SetWitnesses{&SetWitnesses{Node: args[0], Witnesses: []string{"w"}}}})
		s.apply(&Command{Op: &Command_GiveUpNode{&GiveUpNode{Node: args[0], Epoch: s.state.Node(args[0]).Epoch, Witnesses: []string{"w"}}}})
	case verb == "silence": // NODE
		s.apply(&Command{Op: &Command_SetResponding{&SetResponding{Nodes: args}}})
	case verb == "lose": // NODES: without notice
		s.apply(&Command{Op: &Command_SetResponding{&SetResponding{Nodes: layout.Expand(args[0]), Unannounced: true}}})
	case verb == "fence": // NODE
		if result := s.apply(&Command{Op: &Command_BeginFence{&BeginFence{Node: args[0]}}}); result.Failure == nil {
			fmt.Fprintln(&s.out, "run", result.Id)
		}
	case verb == "fenced": // NODE RUN [failure=]
		s.apply(&Command{Op: &Command_EndFence{&EndFence{Node: args[0], Run: uint64(s.number(args[1])), Failure: options["failure"]}}})
	case verb == "prolog" || verb == "epilog": // JOB [failure=]: the controller's
		report := &HookReport{Id: s.job(args[0]).AttemptID(), Epilog: verb == "epilog", Failure: options["failure"]}
		s.apply(&Command{Op: &Command_ReportHooks{&ReportHooks{Reports: []*HookReport{report}}}})
	case verb == "evict": // NODE
		s.apply(&Command{Op: &Command_UpdateNodes{&UpdateNodes{Nodes: args, Action: rpc.NodeAction_NODE_ACTION_DRAIN, Reason: "sick", Evict: true}}})
	case verb == "step": // JOB NUMBER STATE [resume]
		job := s.job(args[0])
		step := &rpc.Step{JobId: job.Id, Attempt: job.LastAttempt().Number, Number: s.number(args[1]), State: rpc.JobState(rpc.JobState_value["JOB_STATE_"+args[2]])}
		_, step.AutoResume = options["resume"]
		s.apply(&Command{Op: &Command_ReportAttempts{&ReportAttempts{Node: job.LastAttempt().Allocations[0].Node, Steps: []*rpc.Step{step}}}})
	case verb == "wait": // DURATION
		s.apply(&Command{Op: &Command_ConfirmHistory{&ConfirmHistory{Through: s.state.History().Index}}})
		for s.now += s.duration(args[0]); s.state.NextTick() <= s.now; {
			s.apply(&Command{Op: &Command_Tick{new(Tick)}})
		}
	case verb == "pass": // DURATION: with no Tick
		s.now += s.duration(args[0])
	case verb == "init": // VERSION: begin again, with a new cluster
		s.state = New()
		s.apply(&Command{Op: &Command_Init{&Init{ClusterVersion: s.number(args[0]), Config: s.parseConfig("")}}})
	case verb == "backup":
		s.saved = snapshotOf(s.t, s.state)
	case verb == "restore":
		id := s.state.History().ID + 1
		s.apply(&Command{Op: &Command_StageSnapshot{&StageSnapshot{Piece: &Piece{Id: id, Data: s.saved}}}})
		s.apply(&Command{Op: &Command_RestoreSnapshot{&RestoreSnapshot{Id: id, Pieces: 1}}})
	case verb == "recover":
		s.apply(&Command{Op: &Command_Recover{new(Recover)}})
	case slices.Contains(verbs, verb): // JOB [as=] [request=] [coordinates=] [private] [cron] [special]
		control := &ControlJobs{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{s.ref(args[0])}}, Verb: Verb(slices.Index(verbs, verb)), Signal: &rpc.Signal{Number: 10}}
		_, control.Cron = options["cron"]
		_, control.SpecialExit = options["special"]
		s.apply(&Command{Actor: actor, RequestId: options["request"], Op: &Command_ControlJobs{control}})
	case slices.Contains(nodeActions, verb): // NODES [asap] [next=RESUME|DOWN]
		change := &UpdateNodes{Nodes: layout.Expand(args[0]), Action: rpc.NodeAction(slices.Index(nodeActions, verb)), Reason: "repair"}
		_, change.Asap = options["asap"]
		change.NextState = rpc.RebootNextState(rpc.RebootNextState_value["REBOOT_NEXT_STATE_"+options["next"]])
		s.apply(&Command{Actor: &Actor{Name: "root", Admin: true}, Op: &Command_UpdateNodes{change}})
	case s.nodeLifeStep(verb, args, options):
	case s.periodStep(verb, args):
	case s.crontabStep(verb, args, actor):
	default:
		s.show(verb, args)
	}
}

func (s *scenario) apply(cmd *Command) *Result {
	cmd.Time = s.now
	result, effects := s.state.Apply(s.state.Index()+1, 1, viaLog(s.t, cmd))
	for _, notice := range effects.Notices {
		fmt.Fprintln(&s.out, "mail:", notice.Job.Label(), notice.Event)
	}
	if result.Failure != nil {
		fmt.Fprintln(&s.out, "refused:", result.Failure.Message)
	}
	for _, failure := range result.Jobs.GetFailures() {
		fmt.Fprintf(&s.out, "job %d: %s\n", failure.Job.Id, failure.Failure.Message)
	}
	checkInvariants(s.t, s.state)
	s.state = restored(s.t, s.state)
	return result
}

func (s *scenario) submit(actor *Actor, options map[string]string) {
	has := func(key string) bool { _, ok := options[key]; return ok }
	spec := &rpc.JobSpec{Name: options["name"], Account: options["account"], Qos: options["qos"], Partitions: []string{"batch"}, Resources: new(rpc.Resources), NoRequeue: has("norequeue")}
	spec.AutoResume, spec.NoKill = has("resume"), has("nokill")
	if has("array") {
		spec.Array = &rpc.ArraySpec{Tasks: s.ref("0_" + options["array"]).Tasks, Throttle: s.number(options["throttle"])}
	}
	if has("mail") {
		spec.MailEvents = []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_BEGIN, rpc.MailEvent_MAIL_EVENT_END, rpc.MailEvent_MAIL_EVENT_FAIL}
	}
	if has("begin") {
		spec.BeginTime = Timestamp(s.now + s.duration(options["begin"]))
	}
	if has("deadline") {
		spec.Resources.Deadline, spec.Resources.TimeLimit = Timestamp(s.now+s.duration(options["deadline"])), Duration(s.duration(options["time"]))
	}
	if has("limit") {
		spec.Resources.TimeLimit = Duration(s.duration(options["limit"]))
	}
	if has("node_failure") {
		spec.RequeueLimits = &rpc.RequeueLimits{NodeFailure: &rpc.Limit{Count: s.number(options["node_failure"])}}
	}
	if has("after") {
		spec.Dependencies = &rpc.Dependencies{Any: has("any"), CancelIfNever: has("kill")}
		for text := range strings.SplitSeq(options["after"], ",") {
			text, delay, delayed := strings.Cut(text, "+")
			kind, target, _ := strings.Cut(text, ":")
			ref := s.ref(target)
			condition := &rpc.Dependency{Kind: rpc.DependencyKind(slices.Index(kinds, kind)), JobId: ref.Id}
			if ref.Tasks != nil {
				condition.Task = &ref.Tasks[0].First
			}
			if delayed {
				condition.Delay = Duration(s.duration(delay))
			}
			spec.Dependencies.Conditions = append(spec.Dependencies.Conditions, condition)
		}
	}
	submit := &Submit{Spec: spec, Owner: &rpc.User{Uid: actor.Uid, Name: actor.Name}, Script: NewBlob([]byte("#!")), Environment: NewBlob(nil), Hold: has("hold")}
	if result := s.apply(&Command{Actor: actor, RequestId: options["request"], Op: &Command_Submit{submit}}); result.Failure == nil {
		fmt.Fprintln(&s.out, result.Id)
	}
}

func (s *scenario) start(job *Job, nodes string) {
	start := &Start{JobId: job.Id, Attempt: job.LastAttempt().GetNumber() + 1, Partition: "batch", Billing: 1000}
	if job.Shape.Resources.GetDeadline() == nil {
		start.TimeLimit = Span(job.Shape.Resources.GetTimeLimit())
	}
	for _, node := range layout.Expand(nodes) {
		start.Allocations = append(start.Allocations, &rpc.Allocation{Node: node, Cpus: 1})
	}
	if s.apply(&Command{Op: &Command_Schedule{&Schedule{PlannedAt: s.state.Index(), Starts: []*Start{start}}}}).Jobs.Changed == 0 {
		fmt.Fprintln(&s.out, "not started")
	}
}

// shrinkOf returns the command by which a job, which may be nil, drops some nodes. Its billing falls with its number of nodes.
func shrinkOf(job *Job, nodes []string) *ShrinkAttempt {
	attempt := job.LastAttempt()
	if attempt == nil {
		return &ShrinkAttempt{Nodes: nodes}
	}
	kept := len(rpc.Without(attempt.FinalAllocations(), nodes))
	return &ShrinkAttempt{
		JobId: job.Id, Attempt: attempt.Number, Resizes: uint32(len(attempt.Resizes)), Nodes: nodes,
		BillingThousandths: attempt.BillingThousandths * uint64(kept) / uint64(len(attempt.Allocations)),
	}
}

func (s *scenario) report(node string, job *Job, news string, options map[string]string) {
	report := &peer.Report{
		Id: &peer.AttemptId{JobId: job.Id, Attempt: job.LastAttempt().Number}, Phase: peer.Phase_PHASE_ENDED,
		ExitCode: s.number(options["code"]), EpilogFailure: options["epilog"], LostNode: options["lost"],
	}
	if attempt, given := options["attempt"]; given {
		report.Id.Attempt = s.number(attempt)
	}
	if ran, given := options["ran"]; given {
		report.RunTime, report.EndTime = Duration(s.duration(ran)), Timestamp(Nanos(job.LastAttempt().StartTime)+s.duration(ran))
	}
	_, report.Unkillable = options["unkillable"]
	_, report.PathIsRare = options["rare"]
	switch news {
	case "ready":
		report.Phase = peer.Phase_PHASE_READY
	case "running":
		report.Phase = peer.Phase_PHASE_RUNNING
	case "rejected", "unlaunched", "prolog":
		report.Ending, report.Detail = peer.Ending(slices.Index(endings, news)), "no luck"
	default:
		report.Ending, report.Ran = peer.Ending(slices.Index(endings, news)), true
	}
	s.apply(&Command{Op: &Command_ReportAttempts{&ReportAttempts{Node: node, Reports: []*peer.Report{report}}}})
}

func (s *scenario) show(what string, args []string) {
	switch what {
	case "jobs":
		for job := range s.state.jobs.Values() {
			words := []string{job.Label(), job.State.Name()}
			if reason := job.WaitReason(); job.State == pending && reason != rpc.JobReason_JOB_REASON_UNSPECIFIED {
				words = append(words, reason.Name())
			}
			if job.AwaitsProlog() || job.AwaitsEpilog() {
				words = append(words, map[bool]string{true: "awaits=prolog", false: "awaits=epilog"}[job.AwaitsProlog()])
			}
			if job.InSpecialExit() {
				words = append(words, "SpecialExit")
			}
			if job.MayHaveRun() {
				words = append(words, "MayHaveRun")
			}
			if job.KeepsUntil() != 0 {
				words = append(words, fmt.Sprintf("keeps=%s for=%s", NodeList(s.state.HealthyKept(job)), time.Duration(job.KeepsUntil()-s.now)))
			}
			if wait := job.GetRun().GetStop().GetKillWait(); wait != nil {
				words = append(words, fmt.Sprint("kill_wait=", wait.AsDuration()))
			}
			if lost := job.LastAttempt().GetLostNodes(); len(lost) > 0 {
				words = append(words, "lost="+strings.Join(lost, ","))
			}
			for _, counter := range s.state.RequeueCounters(job) {
				if counter.Count > 0 {
					words = append(words, fmt.Sprintf("%s=%d", counter.Cause.Name(), counter.Count))
				}
			}
			fmt.Fprintln(&s.out, strings.Join(words, " "))
		}
	case "held": // what all jobs count for against quotas
		use := s.state.InUse(accounts.AccountLedger(accounts.RootAccount))
		fmt.Fprintf(&s.out, "nodes=%d cpus=%d\n", use.Held.Nodes, use.Held.CPUs)
	case "usage":
		for charge, usage := range s.state.UsageAt(s.now).Usage("default") {
			fmt.Fprintf(&s.out, "%s %.1fs\n", charge.User, float64(usage)/1000)
		}
	case "associations":
		for _, a := range s.state.Accounts().All.Associations {
			fmt.Fprintln(&s.out, a.User, a.Account, "default:", a.Default, "qos:", s.state.Accounts().Terms(a.User, a.Account, a.Partition).DefaultQos)
		}
	case "events":
		for _, event := range s.job(args[0]).Events() {
			fmt.Fprintln(&s.out, strings.Join(strings.Fields(event.Kind.Name()+" ["+event.Actor+"] "+event.Detail), " "))
		}
	case "nodes":
		for node := range s.state.Nodes() {
			words := []string{node.Name, fmt.Sprint("jobs=", len(s.state.Assignments(node.Name)))}
			if node.BackoffUntil != 0 {
				words = append(words, "backoff="+time.Duration(node.BackoffUntil-s.now).String())
			}
			if node.Reboot != nil {
				words = append(words, fmt.Sprint("reboot_issued=", node.Reboot.IssueTime != nil))
			}
			words = append(words, describePower(node)...)
			for i, mark := range []*rpc.NodeMark{node.Draining(), node.Down, node.GivenUp} {
				if mark != nil {
					words = append(words, fmt.Sprintf("%s=%q", [...]string{"drain", "down", "given_up"}[i], mark.Reason))
				}
			}
			fmt.Fprintln(&s.out, strings.Join(words, " "))
		}
	default:
		s.t.Fatalf("unknown step %q", what)
	}
}

// ref reads 7, 7_3 or 7_3-5.
func (s *scenario) ref(text string) *rpc.JobRef {
	id, tasks, isTask := strings.Cut(text, "_")
	ref := &rpc.JobRef{Id: uint64(s.number(id))}
	if isTask {
		first, last, _ := strings.Cut(tasks, "-")
		ref.Tasks = []*rpc.TaskRange{{First: s.number(first), Last: max(s.number(first), s.number(last)), Step: 1}}
	}
	return ref
}

func (s *scenario) job(text string) *Job {
	ref := s.ref(text)
	job := s.state.Job(ref.Id)
	if ref.Tasks != nil {
		job = s.state.task(ref.Id, ref.Tasks[0].First)
	}
	if job == nil {
		s.t.Fatalf("there is no job %s", text)
	}
	return job
}

func (s *scenario) number(text string) uint32 {
	n, err := strconv.ParseUint("0"+text, 10, 32)
	if err != nil {
		s.t.Fatal(err)
	}
	return uint32(n)
}

func (s *scenario) duration(text string) int64 {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return int64(d)
}

func (s *scenario) parseConfig(document string) *rpc.Config {
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		s.t.Fatal(err)
	}
	return parsed
}
