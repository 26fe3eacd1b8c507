package scontrol

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// featureRows gives the keys of scontrol show config by which scripts find out what a cluster can do. Where Slurm names a plugin,
// the value is the one that behaves as Quorate does.
func featureRows(c *rpc.Config, nodes []view.Node) [][2]string {
	tres := allTres(c, nodes)
	var gres []string
	for _, name := range tres {
		if kind, isGres := strings.CutPrefix(name, "gres/"); isGres && !strings.Contains(kind, ":") {
			gres = append(gres, kind)
		}
	}
	gather := choose(confines(c, nodes, "memory"), "cgroup", "linux")
	halfLife := 7 * 24 * time.Hour
	if i := slices.IndexFunc(c.GetFairshare(), func(tree *rpc.FairshareConfig) bool { return tree.GetName() == "default" }); i >= 0 {
		halfLife = c.GetFairshare()[i].GetHalfLife().AsDuration()
	}
	propagated := slices.DeleteFunc(slices.Clone(limits.Resources), func(name string) bool { return slices.Contains(unpropagatedLimits(c), name) })
	reset := strings.TrimPrefix(c.GetUsageReset().String(), "USAGE_RESET_")
	return [][2]string{
		{"AccountingStorageTRES", strings.Join(tres, ",")},
		{"AccountingStorageType", "accounting_storage/slurmdbd"}, // sacct, sacctmgr and sreport work.
		{"AccountingStoreFlags", "job_comment"},
		{"AcctGatherEnergyType", ""},
		{"AcctGatherProfileType", ""},
		{"AllowSpecResourcesUsage", "no"},
		{"BurstBufferType", ""},
		{"CliFilterPlugins", ""},
		{"DisableRootJobs", "no"},
		{"FederationParameters", ""},
		{"GresTypes", strings.Join(gres, ",")},
		{"InactiveLimit", "0 sec"},
		{"JobAcctGatherType", "jobacct_gather/" + gather},
		{"JobCompType", ""},
		{"JobContainerType", choose(c.GetPrivateTmp(), "job_container/tmpfs", "")},
		{"JobSubmitPlugins", ""},
		{"KillOnBadExit", choose(c.GetKillOnBadExit(), "1", "0")},
		{"LaunchParameters", ""},
		{"MaxNodeCount", strconv.Itoa(limits.Hosts)},
		{"MaxTasksPerNode", strconv.Itoa(limits.OvercommittedTasks)}, // A node with more CPUs takes a task on each.
		{"MCSPlugin", ""},
		{"MpiDefault", "pmi2"}, // PMIx is served beside it, on the nodes that have libpmix.
		{"NodeFeaturesPlugins", ""},
		{"OverTimeLimit", "0 min"},
		{"PreemptMode", preemptMode(c)},
		{"PriorityDecayHalfLife", notation.Long(halfLife)},
		{"PriorityFavorSmall", choose(c.GetPriority().GetSmallArea() > 0, "yes", "no")},
		{"PriorityUsageResetPeriod", choose(c.GetUsageReset() == rpc.UsageReset_USAGE_RESET_UNSPECIFIED, "NONE", reset)},
		{"ProctrackType", choose(gather == "cgroup", "proctrack/cgroup", "proctrack/linuxproc")},
		{"PrologFlags", "Alloc"},
		{"PropagatePrioProcess", "0"},
		{"PropagateResourceLimits", strings.Join(propagated, ",")},
		{"RebootProgram", c.GetRebootProgram()},
		{"ResvOverRun", "0 min"},
		{"SchedulerParameters", choose(c.GetScheduler().GetUserTop(), "enable_user_top", "")},
		{"SwitchType", ""},
		{"TaskEpilog", c.GetTaskEpilog()},
		{"TaskProlog", c.GetTaskProlog()},
		{"TaskPlugin", choose(confines(c, nodes, "CPUs"), "task/cgroup,task/affinity", "task/affinity")},
		{"TmpFS", "/tmp"},
		{"TrackWCKey", "no"},
		{"UsePam", "no"},
		{"VSizeFactor", "0 percent"},
		{"WaitTime", inSeconds(c.GetWaitTime())},
	}
}

func powerRows(power *rpc.PowerConfig) [][2]string {
	idle := "INFINITE"
	if power.GetIdleTime() != nil {
		idle = inSeconds(power.GetIdleTime())
	}
	return [][2]string{
		{"ResumeFailProgram", power.GetResumeFailProgram()},
		{"ResumeProgram", power.GetResumeProgram()},
		{"ResumeRate", fmt.Sprint(power.GetResumeRate(), " nodes/min")},
		{"SuspendExcNodes", power.GetExcludeNodes()},
		{"SuspendExcParts", strings.Join(power.GetExcludePartitions(), ",")},
		{"SuspendExcStates", strings.Join(power.GetExcludeStates(), ",")},
		{"SuspendProgram", power.GetSuspendProgram()},
		{"SuspendRate", fmt.Sprint(power.GetSuspendRate(), " nodes/min")},
		{"SuspendTime", idle},
	}
}

func inSeconds(d *durationpb.Duration) string {
	return fmt.Sprintf("%d sec", d.AsDuration()/time.Second)
}

// allTres returns the resources that the cluster accounts for, in Slurm's order.
func allTres(c *rpc.Config, nodes []view.Node) []string {
	return append([]string{rpc.TresCPU, rpc.TresMemory, rpc.TresNode, rpc.TresBilling}, view.TresOf(c, nodes)...)
}

// confines reports whether the document asks for cgroups, and no node says that it cannot confine its jobs' "memory" or "CPUs".
func confines(c *rpc.Config, nodes []view.Node, what string) bool {
	return c.GetConfine() && !slices.ContainsFunc(nodes, func(node view.Node) bool {
		return slices.ContainsFunc(node.GetAgent().GetUnenforced(), func(lack string) bool { return strings.HasPrefix(lack, what+":") })
	})
}

// preemptMode returns the cluster's mode for qualities of service, or else that of the first partition that has one.
func preemptMode(c *rpc.Config) string {
	mode := c.GetQosPreempt()
	for _, partition := range c.GetPartitions() {
		if mode <= rpc.PreemptMode_PREEMPT_MODE_OFF {
			mode = partition.GetPreempt()
		}
	}
	return strings.TrimPrefix(cmp.Or(mode, rpc.PreemptMode_PREEMPT_MODE_OFF).String(), "PREEMPT_MODE_")
}

func selectParameters(cpus *rpc.CpuConfig) string {
	return choose(cpus.GetShareCores(), "CR_CPU_MEMORY", "CR_CORE_MEMORY") + choose(cpus.GetOneTaskPerCore(), ",CR_ONE_TASK_PER_CORE", "") +
		choose(cpus.GetFillSockets(), ",CR_CORE_DEFAULT_DIST_BLOCK", "") + choose(cpus.GetFillNodes(), ",CR_PACK_NODES", "")
}

// unpropagatedLimits returns the limits that a job does not take from its submitter unless it says so. MEMLOCK is always one.
func unpropagatedLimits(c *rpc.Config) []string {
	names := append([]string{"MEMLOCK"}, c.GetUnpropagatedLimits()...)
	slices.Sort(names)
	return slices.Compact(names)
}
