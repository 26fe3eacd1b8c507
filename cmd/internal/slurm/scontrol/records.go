package scontrol

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

const unknown = "Unknown"

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (s *command) describeJob(j view.Job) record {
	var r record
	spec, res, owner, when := j.GetSpec(), j.Resources(), j.GetOwner(), s.style.Time
	array := ""
	if j.GetArray() != nil {
		array = fmt.Sprintf(" ArrayJobId=%d ArrayTaskId=%s", j.ArrayID(), j.Tasks())
		if throttle := j.GetArray().GetThrottle(); throttle > 0 {
			array += fmt.Sprintf(" ArrayTaskThrottle=%d", throttle)
		}
	}
	r.addf("JobId=%d%s JobName=%s", j.GetId(), array, spec.GetName())
	r.addf("UserId=%s(%d) GroupId=%s(%d) MCS_label=N/A", owner.GetName(), owner.GetUid(), owner.GetGroup().GetName(), owner.GetGroup().GetGid())
	r.addf("Priority=%d Nice=%d Account=%s QOS=%s", j.GetPriority(), spec.GetNice(), view.OrNull(spec.GetAccount()), view.OrNull(spec.GetQos()))
	r.addf("JobState=%s Reason=%s Dependency=%s", j.ShownState().Name(), j.GetReason().Name(), view.OrNull(j.Dependency()))
	r.addf("Requeue=%d Restarts=%d BatchFlag=%d Reboot=0 ExitCode=%s", choose(spec.GetNoRequeue(), 0, 1), j.Restarts(), j.BatchFlag(), j.ExitCode())
	r.addf("RunTime=%s TimeLimit=%s TimeMin=%s", notation.Long(j.Elapsed()), view.Duration(j.Limit(), notation.Long),
		choose(res.GetMinTime() == nil, "N/A", notation.Long(res.GetMinTime().AsDuration())))
	r.addf("SubmitTime=%s EligibleTime=%s", when(j.GetSubmitTime(), unknown), when(j.Eligible(), unknown))
	r.addf("AccrueTime=%s", when(j.GetEligibleTime(), unknown))
	if resizes := j.Current().GetResizes(); len(resizes) > 0 {
		r.addf("ResizeTime=%s", when(resizes[len(resizes)-1].GetTime(), unknown))
	}
	r.addf("StartTime=%s EndTime=%s Deadline=%s", when(j.GetStartTime(), unknown), when(j.GetEndTime(), unknown), when(res.GetDeadline(), "N/A"))
	r.addf("SuspendTime=None SecsPreSuspend=0")
	r.addf("Partition=%s AllocNode:Sid=%s:0", j.Partition(), spec.GetSubmitHost())
	s.describeResources(&r, j)
	r.addf("Command=%s", view.OrNull(j.Command()))
	r.addf("WorkDir=%s", spec.GetWorkDir())
	if res.GetMaxSwitches() > 0 {
		r.addf("Switches=%d@%s", res.GetMaxSwitches(), choose(res.GetSwitchWait() == nil, "UNLIMITED", notation.Long(res.GetSwitchWait().AsDuration())))
	}
	if schedule := spec.GetCronSchedule(); schedule != "" {
		r.addf(`CronJob=Yes CrontabSpec="%s"`, schedule)
	}
	r.addIf("Comment", spec.GetComment())
	if !spec.GetAllocation() {
		r.addf("StdErr=%s", j.Stderr())
		r.addf("StdIn=%s", j.Stdin())
		r.addf("StdOut=%s", j.Stdout())
	}
	for _, key := range s.showKeys {
		r.addIf(key.Name, key.Value(j))
	}
	if events := spec.GetMailEvents(); len(events) > 0 {
		types := view.Each(events, func(e rpc.MailEvent) string { return strings.TrimPrefix(e.String(), "MAIL_EVENT_") })
		r.addf("MailUser=%s MailType=%s", cmp.Or(spec.GetMailUser(), owner.GetName()), strings.Join(types, ","))
	}
	s.describeAttempts(&r, j)
	return r
}

func (s *command) describeResources(r *record, j view.Job) {
	res, totals := j.Resources(), j.GetTotals()
	r.addf("ReqNodeList=%s ExcNodeList=%s", view.OrNull(res.GetRequiredNodes()), view.OrNull(res.GetExcludedNodes()))
	r.addf("NodeList=%s%s", j.GetNodes(), choose(j.GetPlannedNodes() == "", "", " SchedNodeList="+j.GetPlannedNodes()))
	r.addIf("KeptNodeList", j.GetKeptNodes())
	r.addIf("BatchHost", j.BatchHost())
	nodes := strconv.Itoa(int(totals.GetNodes()))
	if j.Pending() && res.GetMinNodes() > 0 {
		nodes = fmt.Sprintf("%d-%d", res.GetMinNodes(), max(res.GetMinNodes(), res.GetMaxNodes()))
	}
	r.addf("NumNodes=%s NumCPUs=%d NumTasks=%d CPUs/Task=%d ReqB:S:C:T=0:0:%s:%s", nodes, totals.GetCpus(), totals.GetTasks(), max(res.GetCpusPerTask(), 1),
		view.OrAny(res.GetCoresPerSocket()), view.OrAny(res.GetThreadsPerCore()))
	r.addf("ReqTRES=%s", j.TRES(totals))
	r.addf("AllocTRES=%s", choose(j.Current() == nil, view.Null, j.TRES(totals)))
	r.addf("Socks/Node=%s NtasksPerN:B:S:C=%d:0:%s:%s CoreSpec=%s", view.OrAny(res.GetSocketsPerNode()), res.GetTasksPerNode(),
		view.OrAny(res.GetTasksPerSocket()), view.OrAny(res.GetTasksPerCore()), view.OrAny(res.GetSpecializedCores()))
	if s.details && j.Current() != nil {
		r.addf("JOB_GRES=%s", view.OrNull(strings.TrimPrefix(j.GPUs(uint64(totals.GetGpus())), "gres/")))
		for _, a := range j.Allocations() {
			r.addf("  Nodes=%s CPUs=%d Mem=%d GRES=%s", a.GetNode(), a.GetCpus(), a.GetMemoryMb(), j.GresHeld(a, nil))
		}
	}
	mib, perCPU := j.MinMemory()
	r.addf("MinCPUsNode=%d MinMemory%s=%s MinTmpDiskNode=%s", j.MinCPUs(), choose(perCPU, "CPU", "Node"), s.style.Size(mib), s.style.Size(res.GetTmpDiskMb()))
	r.addf("Features=%s DelayBoot=00:00:00", view.OrNull(res.GetConstraint()))
	r.addIf("Reservation", res.GetReservation())
	r.addf("OverSubscribe=%s Contiguous=%d Licenses=%s Network=(null)", j.OverSubscribe(), j.Contiguous(), view.OrNull(view.Licenses(res.GetLicenses())))
}

func (s *command) describeAttempts(r *record, j view.Job) {
	r.addIf("RequeueCounts", strings.Join(view.Each(j.GetRequeues(), func(c *rpc.RequeueCounter) string {
		return fmt.Sprintf("%s:%d/%s", c.GetCause().Name(), c.GetCount(), limitText(c.GetLimit()))
	}), ","))
	for _, attempt := range j.GetAttempts() {
		a := view.Attempt{Attempt: attempt}
		r.addf("Attempt=%d RanOn=%s From=%s Until=%s Outcome=%s Status=%d:%d Cause=%s FailedOn=%s", a.GetNumber(), a.Nodes(),
			s.style.Time(a.GetStartTime(), unknown), s.style.Time(a.GetEndTime(), unknown), a.State(),
			a.GetExitCode(), a.GetExitSignal(), cmp.Or(a.CauseName(), "None"), view.OrNull(a.GetFailedNode()))
		r.addIf("  LostNodes", hostlist.Compress(a.GetLostNodes()))
		for _, resize := range a.GetResizes() {
			r.addf("  GaveUp=%s At=%s", hostlist.Compress(resize.GetNodes()), s.style.Time(resize.GetTime(), unknown))
		}
		r.addIf("  Detail", a.GetDetail())
	}
	r.addIf("Explanation", j.GetReasonDetail())
}

func limitText(limit *rpc.Limit) string {
	if bound := view.Bound(limit); bound != nil {
		return strconv.Itoa(int(*bound))
	}
	return "unlimited"
}

func (s *command) describeNode(n view.Node, config *rpc.Config) record {
	var r record
	h, agent := n.GetHardware(), n.GetAgent()
	sockets, cores, threads := n.Layout()
	features := view.OrNull(strings.Join(n.GetFeatures(), ","))
	r.addf("NodeName=%s Arch=%s CoresPerSocket=%d", n.GetName(), view.OrNull(agent.GetArchitecture()), cores)
	r.addf("CPUAlloc=%d CPUEfctv=%d CPUTot=%d CPULoad=%s", n.GetAllocatedCpus(), h.GetCpus(), n.TotalCPUs(), n.CPULoad())
	r.addf("AvailableFeatures=%s", features)
	r.addf("ActiveFeatures=%s", features)
	r.addf("Gres=%s", n.Gres())
	if s.details {
		r.addf("GresUsed=%s", n.GresUsed())
	}
	r.addf("NodeAddr=%s NodeHostName=%s Version=%s", n.Host(), n.GetName(), view.OrNull(agent.GetVersion()))
	r.addIf("OS", agent.GetOs())
	r.addf("RealMemory=%d AllocMem=%d FreeMem=%s Sockets=%d Boards=1",
		h.GetMemoryMb()+h.GetReservedMemoryMb(), n.GetAllocatedMemoryMb(), n.FreeMemory(), sockets)
	kept := choose(h.GetReservedCores() > 0, fmt.Sprint("CoreSpecCount=", h.GetReservedCores()), "") +
		choose(h.GetReservedMemoryMb() > 0, fmt.Sprint(" MemSpecLimit=", h.GetReservedMemoryMb()), "")
	if kept != "" {
		r.addf("%s", strings.TrimSpace(kept))
	}
	r.addf("State=%s ThreadsPerCore=%d TmpDisk=%d Weight=%d Owner=N/A MCS_label=N/A",
		strings.Join(n.States(), "+"), threads, h.GetTmpDiskMb(), n.GetWeight())
	r.addIf("Partitions", strings.Join(n.GetPartitions(), ","))
	r.addf("BootTime=%s SlurmdStartTime=%s", s.style.Time(agent.GetBootTime(), "None"), s.style.Time(agent.GetStartTime(), "None"))
	r.addf("LastBusyTime=%s", s.style.Time(n.GetLastBusyTime(), unknown))
	if n.Sleeping() {
		r.addf("PowerStateTime=%s", s.style.Time(n.GetPower().GetTime(), unknown))
	}
	r.addf("CfgTRES=%s", n.TRES(s.style, config))
	r.addf("AllocTRES=%s", n.AllocatedTRES(s.style))
	r.addIf("ReservationName", n.GetReservation())
	r.addIf("Witnesses", hostlist.Compress(n.GetWitnesses()))
	r.addIf("Unenforced", strings.Join(agent.GetUnenforced(), "; "))
	r.addIf("BackoffUntil", s.style.Time(n.GetBackoffEndTime(), ""))
	r.addIf("PowerFailure", n.GetPower().GetFailure())
	if mark := n.Mark(); mark != nil {
		r.addf("Reason=%s [%s@%s]", mark.GetReason(), n.Actor(), s.style.Time(mark.GetTime(), unknown))
	}
	r.addIf("Comment", n.GetNotes().GetComment())
	r.addIf("Extra", n.GetNotes().GetExtra())
	r.addIf("InstanceId", n.GetNotes().GetInstanceId())
	r.addIf("InstanceType", n.GetNotes().GetInstanceType())
	return r
}

func (s *command) describePartition(p view.Partition) record {
	var r record
	totals := p.Totals()
	r.addf("PartitionName=%s", p.GetName())
	r.addf("%s", describeAccess(p))
	r.addf("AllocNodes=%s Default=%s QoS=%s", cmp.Or(p.GetAllowHosts(), "ALL"), choose(p.GetDefault(), "YES", "NO"), cmp.Or(p.GetQos(), "N/A"))
	r.addf("DefaultTime=%s DisableRootJobs=NO ExclusiveUser=%s GraceTime=%d Hidden=%s",
		choose(p.GetDefaultTime() == nil, "NONE", view.Duration(p.DefaultLimit(), notation.Long)),
		choose(p.GetExclusiveUser(), "YES", "NO"), p.GetGraceTime().AsDuration()/time.Second,
		choose(p.GetHidden(), "YES", "NO"))
	r.addf("MaxNodes=UNLIMITED MaxTime=%s MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED", view.Duration(p.Limit(), notation.Long))
	r.addf("Nodes=%s", view.OrNull(view.Names(p.Members)))
	r.addf("PriorityJobFactor=%d PriorityTier=%d RootOnly=NO ReqResv=NO OverSubscribe=%s", p.GetPriority(), p.GetTier(), p.OverSubscribe())
	r.addf("OverTimeLimit=NONE PreemptMode=%s", p.PreemptMode())
	r.addf("State=%s TotalCPUs=%d TotalNodes=%d SelectTypeParameters=NONE", p.State(), totals.GetCpus(), totals.GetNodes())
	r.addf("JobDefaults=%s", view.OrNull(p.JobDefaults()))
	r.addf("%s", describeMemory(p))
	r.addf("TRES=%s", s.style.TRES(totals, p.GetBilling().OfTotals(totals)))
	r.addIf("TRESBillingWeights", p.BillingWeights())
	r.addIf("ExclusiveTopo", choose(p.GetExclusiveBlocks(), "YES", ""))
	r.addIf("FairshareTree", p.GetFairshare())
	if p.GetSpares() > 0 {
		r.addf("Spares=%d", p.GetSpares())
	}
	return r
}

func (s *command) describeReservation(v view.Reservation, hardware map[string]*rpc.Hardware) record {
	var r record
	size := v.Size(hardware)
	r.addf("ReservationName=%s StartTime=%s EndTime=%s Duration=%s", v.GetName(),
		s.style.Time(v.GetStartTime(), unknown), s.style.Time(v.GetEndTime(), unknown), notation.Long(v.Duration()))
	r.addf("Nodes=%s NodeCnt=%d CoreCnt=%s Features=(null) PartitionName=(null) Flags=%s",
		view.OrNull(v.GetNodes()), size.Nodes, choose(size.Hidden, "N/A", fmt.Sprint(size.Cores)), strings.Join(v.Flags(), ","))
	for _, part := range v.GetCpus() {
		r.addf("  NodeName=%s CPUs=%d", part.GetNodes(), part.GetCpus())
	}
	r.addf("TRES=%s", v.TRES(size))
	listed := func(names []string) string { return view.OrNull(strings.Join(names, ",")) }
	r.addf("Users=%s Groups=%s Accounts=%s Licenses=%s State=%s BurstBuffer=(null) Watts=n/a",
		listed(v.SignedUsers()), listed(v.GetGroups()), listed(v.SignedAccounts()), view.OrNull(view.Licenses(v.GetLicenses())), v.State(s.style.Now))
	r.addf("MaxStartDelay=%s", choose(v.GetMaxStartDelay() == nil, view.Null, notation.Long(v.GetMaxStartDelay().AsDuration())))
	return r
}
