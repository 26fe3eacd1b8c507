package sacct

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// A row is a run, or one of its steps.
type row struct {
	*view.Run
	step       *view.Step
	start, end *timestamppb.Timestamp
}

const unrecorded = `AdminComment:15 AssocID:7 AveCPUFreq:10 BlockID:16 ConsumedEnergy:14 ConsumedEnergyRaw:17 Container:19 DBIndex:10
	Flags:19 Layout:9 McsLabel:12 QOSRAW:6 ReqCPUFreq:10 ReqCPUFreqGov:13 ReqCPUFreqMax:13 ReqCPUFreqMin:13 ReservationId:8
	OriginalSLUID:14 SLUID:14 SystemComment:15 WCKey:10 WCKeyID:10`

func (s *command) fields() table.Set[row] {
	return table.Set[row]{Fields: slices.Concat(s.identityFields(), s.timeFields(), s.resourceFields(), s.usageFields(), table.Blanks[row](unrecorded))}
}

func both(spec string, width int, get func(row) string) table.Field[row] {
	return table.Column(spec, width, get)
}

func ofJob(spec string, width int, get func(row) string) table.Field[row] {
	return both(spec, width, func(r row) string {
		if r.step != nil {
			return ""
		}
		return get(r)
	})
}

func ofStep(spec string, width int, get func(row) string) table.Field[row] {
	return both(spec, width, func(r row) string {
		if r.step == nil {
			return ""
		}
		return get(r)
	})
}

func number[N uint32 | uint64 | time.Duration](n N) string { return strconv.FormatUint(uint64(n), 10) }

func (s *command) identityFields() []table.Field[row] {
	return []table.Field[row]{
		both("JobID", -12, func(r row) string { return r.Label() + r.suffix() }),
		both("JobIDRaw", -12, func(r row) string { return number(r.GetId()) + r.suffix() }),
		both("JobName", 10, func(r row) string {
			if r.step != nil {
				return r.step.GetName()
			}
			return r.GetSpec().GetName()
		}),
		both("State", 10, row.state),
		both("ExitCode", 8, row.exitCode),
		ofJob("DerivedExitCode", 15, row.derivedExitCode),
		ofJob("Reason", 22, func(r row) string { return r.Reason() }),
		ofJob("User", 9, func(r row) string { return r.GetOwner().GetName() }),
		ofJob("UID", 6, func(r row) string { return number(r.GetOwner().GetUid()) }),
		ofJob("Group", 9, func(r row) string { return r.GetOwner().GetGroup().GetName() }),
		ofJob("GID", 6, func(r row) string { return number(r.GetOwner().GetGroup().GetGid()) }),
		both("Account", 10, func(r row) string { return r.Account() }),
		both("Cluster", 10, func(row) string { return s.cluster }),
		ofJob("Partition", 10, func(r row) string { return cmp.Or(r.Attempt.GetPartition(), r.Partition()) }),
		ofJob("QOS", 10, func(r row) string { return r.QOS() }),
		ofJob("Priority", 10, func(r row) string { return number(r.GetPriority()) }),
		ofJob("Comment", 14, func(r row) string { return r.GetSpec().GetComment() }),
		ofJob("Extra", 20, func(r row) string { return r.GetSpec().GetExtra() }),
		ofJob("Constraints", 19, func(r row) string { return r.Resources().GetConstraint() }),
		ofJob("Reservation", 20, func(r row) string { return r.Resources().GetReservation() }),
		ofJob("ReqReservation", 20, func(r row) string {
			if r.Attempt.GetMagneticReservation() != "" {
				return ""
			}
			return r.Resources().GetReservation()
		}),
		ofJob("QOSREQ", 10, func(r row) string {
			if outcome := r.GetSpec().GetRuleOutcome(); outcome != nil {
				return outcome.GetRequested().GetQos()
			}
			return r.GetSpec().GetQos()
		}),
		ofJob("Licenses", 10, func(r row) string { return view.Licenses(r.Resources().GetLicenses()) }),
		ofJob("SegmentSize", 11, func(r row) string { return strings.Trim(view.OrAny(r.Resources().GetSegmentNodes()), "*") }),
		ofJob("Restarts", 8, func(r row) string { return number(r.Restarts()) }),
		ofJob("FailedNode", 10, func(r row) string { return r.Attempt.GetFailedNode() }),
		ofJob("SubmitLine", 20, func(r row) string { return string(r.GetSpec().GetSubmitLine()) }),
		ofJob("WorkDir", 20, func(r row) string { return string(r.GetSpec().GetWorkDir()) }),
		ofJob("StdIn", 20, func(r row) string { return r.Stdin() }),
		ofJob("StdOut", 20, func(r row) string { return r.Stdout() }),
		ofJob("StdErr", 20, func(r row) string { return r.Stderr() }),
	}
}

func (s *command) timeFields() []table.Field[row] {
	const unknown = "Unknown"
	submitted := func(r row) *timestamppb.Timestamp {
		if r.step != nil {
			return r.step.GetStartTime()
		}
		return r.Submit
	}
	eligible := func(r row) *timestamppb.Timestamp {
		if r.step == nil {
			return r.Eligible()
		}
		return submitted(r)
	}
	limit := func(format func(time.Duration) string) func(row) string {
		return func(r row) string {
			switch {
			case r.step == nil:
				return view.Duration(r.TimeLimit(), format)
			case r.step.GetTimeLimit() == nil:
				return ""
			}
			return format(r.step.Limit())
		}
	}
	cpu := func(pick func(user, system time.Duration) time.Duration) func(row) string {
		return func(r row) string {
			user, system := view.CPUTime(r.steps())
			return cpuTime(pick(user, system))
		}
	}
	return []table.Field[row]{
		both("Start", 19, func(r row) string { return s.style.Time(r.start, unknown) }),
		both("End", 19, func(r row) string { return s.style.Time(r.end, unknown) }),
		both("Submit", 19, func(r row) string { return s.style.Time(submitted(r), unknown) }),
		both("Elapsed", 10, func(r row) string { return notation.Long(r.elapsed()) }),
		both("ElapsedRaw", 10, func(r row) string { return number(r.elapsed() / time.Second) }),
		both("Eligible", 19, func(r row) string { return s.style.Time(eligible(r), unknown) }),
		ofJob("Planned/Reserved", 10, func(r row) string { return notation.Long(r.Waited()) }),
		both("Suspended", 10, func(row) string { return notation.Long(0) }),
		both("Timelimit", 10, limit(notation.Long)),
		both("TimelimitRaw", 10, limit(func(d time.Duration) string { return number(d / time.Minute) })),
		both("CPUTime", 10, func(r row) string { return notation.Seconds(r.cpuSeconds()) }),
		both("CPUTimeRAW", 10, func(r row) string { return number(r.cpuSeconds()) }),
		ofJob("PlannedCPU/ResvCPU", 10, func(r row) string { return notation.Product(r.Waited(), r.GetTotals().GetCpus()) }),
		ofJob("PlannedCPURAW/ResvCPURAW", 13, func(r row) string { return number(uint64(r.Waited()/time.Second) * uint64(r.GetTotals().GetCpus())) }),
		both("TotalCPU", 10, cpu(func(user, system time.Duration) time.Duration { return user + system })),
		both("UserCPU", 10, cpu(func(user, _ time.Duration) time.Duration { return user })),
		both("SystemCPU", 10, cpu(func(_, system time.Duration) time.Duration { return system })),
		ofStep("AveCPU", 10, func(r row) string {
			user, system := view.CPUTime(r.steps())
			return notation.Long((user + system) / time.Duration(max(r.held().GetTasks(), 1)))
		}),
	}
}

func (s *command) resourceFields() []table.Field[row] {
	return []table.Field[row]{
		both("AllocCPUS", 10, func(r row) string { return number(r.size().GetCpus()) }),
		both("NCPUS", 10, func(r row) string { return number(r.size().GetCpus()) }),
		both("ReqCPUS", 8, func(r row) string { return number(r.size().GetCpus()) }),
		both("AllocNodes", 10, func(r row) string { return number(r.held().GetNodes()) }),
		both("NNodes", 8, func(r row) string { return number(r.size().GetNodes()) }),
		both("ReqNodes", 8, func(r row) string { return number(r.size().GetNodes()) }),
		ofStep("NTasks", 8, func(r row) string { return number(r.held().GetTasks()) }),
		both("NodeList", 15, func(r row) string {
			if r.step != nil {
				return r.step.GetNodes()
			}
			return cmp.Or(view.Attempt{Attempt: r.Attempt}.Nodes(), "None assigned")
		}),
		ofJob("ReqMem", 10, func(r row) string { return s.memory(r.size().GetMemoryMb()) }),
		both("AllocTRES", 10, func(r row) string { return s.tres(r, r.held(), r.typedGPUs()...) }),
		ofJob("ReqTRES", 10, func(r row) string { return s.tres(r, r.size()) }),
		both("AllocGRES", 12, func(r row) string { return strings.TrimPrefix(r.GPUs(uint64(r.held().GetGpus())), "gres/") }),
	}
}

func (s *command) usageFields() (fields []table.Field[row]) {
	for _, f := range view.UsageFields() {
		fields = append(fields, ofStep(f.Name, f.Width, func(r row) string {
			return f.Get(view.TaskUsage{Usage: r.step.GetUsage(), Nodes: r.step.GetNodes(), Size: s.usage})
		}))
	}
	return fields
}

func (r row) suffix() string {
	if r.step == nil {
		return ""
	}
	return "." + r.step.ID()
}

func (r row) steps() []view.Step {
	if r.step != nil {
		return []view.Step{*r.step}
	}
	return r.Steps
}

func (r row) elapsed() time.Duration { return r.Style.Between(r.start, r.end) }

// cpuSeconds returns the row's CPUs times its elapsed time. A run that has shrunk counts at each of its sizes.
func (r row) cpuSeconds() (sum uint64) {
	if r.step != nil || !r.Resized() {
		return uint64(r.elapsed()/time.Second) * uint64(r.held().GetCpus())
	}
	for _, part := range r.Parts() {
		start, end := part.Start, part.End
		if start.AsTime().Before(r.start.AsTime()) { // --truncate has cut the row.
			start = r.start
		}
		if r.end != nil && (end == nil || end.AsTime().After(r.end.AsTime())) {
			end = r.end
		}
		sum += uint64(r.Style.Between(start, end)/time.Second) * uint64(part.Allocated().GetCpus())
	}
	return sum
}

func (r row) held() *rpc.Totals {
	if r.step != nil {
		return r.step.GetTotals()
	}
	return r.Allocated()
}

// size returns the resources that the row held. If it never started, size returns those that it would have got.
func (r row) size() *rpc.Totals {
	if r.step != nil {
		return r.step.GetTotals()
	}
	return r.Size()
}

func (r row) state() string {
	switch {
	case r.step != nil:
		return r.step.GetState().Name()
	case r.State == rpc.JobState_JOB_STATE_CANCELLED && r.CancelledByUid != nil:
		return "CANCELLED by " + number(r.GetCancelledByUid())
	}
	return r.State.Name()
}

func (r row) exitCode() string {
	code, signal := r.Exit()
	if r.step != nil {
		code, signal = r.step.Exit()
	}
	return number(code) + ":" + number(signal)
}

func (r row) derivedExitCode() string {
	code, signal := r.DerivedExit()
	return number(code) + ":" + number(signal)
}

// cpuTime writes MM:SS.mmm below an hour, and otherwise as Elapsed.
func cpuTime(d time.Duration) string {
	if d < time.Millisecond || d >= time.Hour {
		return notation.Long(d)
	}
	return fmt.Sprintf("%02d:%02d.%03d", d/time.Minute, d%time.Minute/time.Second, d%time.Second/time.Millisecond)
}

func (s *command) memory(mib uint64) string {
	if s.unit != "" {
		return s.inUnit(float64(mib) * (1 << 20))
	}
	return s.style.Size(mib)
}

func (s *command) usage(bytes uint64) string {
	switch {
	case bytes == 0:
		return "0"
	case s.unit != "":
		return s.inUnit(float64(bytes))
	case s.style.NoConvert:
		return number(bytes)
	}
	return number((bytes+1023)/1024) + "K"
}

func (s *command) inUnit(bytes float64) string {
	size := bytes / float64(uint64(1024)<<(10*strings.Index("KMGTP", s.unit)))
	if size == float64(uint64(size)) {
		return number(uint64(size)) + s.unit
	}
	return strconv.FormatFloat(size, 'f', 2, 64) + s.unit
}

// typedGPUs returns a job's GPUs by type. Those of a step are not known.
func (r row) typedGPUs() []*rpc.Tres {
	if r.step != nil {
		return nil
	}
	return r.Attempt.GetTypedGpus()
}

// tres lists resources in the order of their names. Only a job is billed.
func (s *command) tres(r row, t *rpc.Totals, typedGPUs ...*rpc.Tres) string {
	if t.GetNodes() == 0 {
		return ""
	}
	text := "cpu=" + number(t.GetCpus())
	if r.step == nil {
		text = "billing=" + number(r.Billing()/1000) + "," + text
	}
	if t.GetGpus() > 0 {
		for _, typed := range typedGPUs {
			text += "," + typed.Name + "=" + number(typed.Count)
		}
		text += ",gres/gpu=" + number(t.GetGpus())
	}
	return text + ",mem=" + s.memory(t.GetMemoryMb()) + ",node=" + number(t.GetNodes())
}
