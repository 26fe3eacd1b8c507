package scontrol

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/notation"
)

// This file has what Slurm's manual lists and Quorate lacks, each with the reason or what to do instead.

const (
	inDocument   = "it is set in the cluster document: use quorate config get and quorate config apply"
	noBuffers    = "there are no burst buffers"
	noFederation = "there are no federations"
	noFrontends  = "there are no front end nodes"
	ownLogLevel  = "a daemon's settings say what it logs"
)

func refuse(name string, shortest int, why string) verb {
	return verb{name: name, shortest: shortest, run: func(context.Context, []string) error { return fmt.Errorf("%s is not supported: %s", name, why) }}
}

func refusedVerbs() []verb {
	return []verb{
		refuse("reconfigure", 3, "quorate config apply changes the configuration, with immediate effect"),
		refuse("suspend", 2, "jobs cannot be suspended; scancel --full --signal=STOP stops their processes"),
		refuse("resume", 3, "jobs cannot be suspended; for a node, use update NodeName=NAME State=RESUME"),
		refuse("takeover", 8, "the controllers elect their leader"),
		refuse("shutdown", 8, "stop the daemons with the service manager"),
		refuse("setdebug", 8, ownLogLevel),
		refuse("abort", 5, "stop the daemons with the service manager"),
		refuse("errnumstr", 2, "errors have no numbers here, and each says its cause"),
		refuse("fsdampeningfactor", 3, "fairshare ranks users as Slurm's Fair Tree does, which has no such factor"),
		refuse("hash_file", 6, "daemons share the cluster document through the controllers, so there are no copies to compare"),
		refuse("hash_value", 6, "daemons share the cluster document through the controllers, so there are no copies to compare"),
		refuse("schedloglevel", 3, "the scheduler has no log of its own; quorate why says why a job waits"),
		refuse("setdebugflags", 9, ownLogLevel),
	}
}

func refusedEntities() []verb {
	return []verb{
		refuse("bbstat", 2, noBuffers),
		refuse("burstbuffer", 2, noBuffers),
		refuse("daemons", 1, "quorate status lists the controllers, and the service manager this host's daemons"),
		refuse("dwstat", 2, noBuffers),
		refuse("federation", 2, noFederation),
		refuse("frontend", 2, noFrontends),
		refuse("resources", 4, "scontrol -d show job lists what a job holds on each node"),
		refuse("slurmd", 2, "scontrol show node NAME describes a node's agent"),
		refuse("topoconf", 5, "the topology is in the cluster document: use quorate config get, or scontrol show topology"),
	}
}

// refuseEntity refuses an update of something other than a job, a step, a node, a partition or a reservation. It returns nil if
// Slurm has no such thing either.
func refuseEntity(args []string) error {
	entities := []refusedKey{
		{names: "SuspendExcNodes SuspendExcParts SuspendExcStates", why: "the key power of the cluster document has it: use quorate config get and quorate config apply"},
		{names: "FrontendName", why: noFrontends},
		{names: "SlurmctldDebug", why: ownLogLevel},
	}
	for _, arg := range args {
		word, _, _ := strings.Cut(arg, "=")
		if name, refusal := findRefused(entities, strings.TrimRight(word, "+-")); refusal != nil {
			return fmt.Errorf("update %s is not supported: %s", name, refusal.why)
		}
	}
	return nil
}

// A refusedKey is one or more of Slurm's keys that cannot be set here.
type refusedKey struct {
	names  string // with spaces between them
	why    string
	always string // the values, in upper case, that say what always holds here
}

func (k *refusedKey) alwaysIs(value string) bool {
	return slices.Contains(strings.Fields(k.always), strings.ToUpper(value))
}

// findRefused returns the key that a word is, or else the first that it abbreviates, or nil.
func findRefused(keys []refusedKey, word string) (found string, refusal *refusedKey) {
	for i := range keys {
		for name := range strings.FieldsSeq(keys[i].names) {
			if strings.EqualFold(word, name) {
				return name, &keys[i]
			}
			if refusal == nil && notation.Abbreviates(word, name, 3) {
				found, refusal = name, &keys[i]
			}
		}
	}
	return found, refusal
}

func refusedJobKeys() []refusedKey {
	return []refusedKey{
		{names: "AdminComment", why: "a job has one Comment, which operators may set too"},
		{names: "BurstBuffer", why: noBuffers},
		{names: "Clusters ClusterFeatures", why: noFederation},
		{names: "DelayBoot Reboot", why: "nodes are not rebooted for a job; scontrol reboot does it once they are idle"},
		{names: "MCSLabel", why: "there are no security labels; sbatch --exclusive=user keeps other users off a job's nodes"},
		{names: "ResetAccrueTime", why: "hold and release the job, and its wait counts from then"},
		{names: "SiteFactor", why: "priorities have no such factor; use Nice or Priority"},
		{names: "ThreadSpec", why: "whole cores are left to the system; use CoreSpec"},
		{names: "TresBind TresFreq", why: "it is an option of a step; give it to srun"},
		{names: "WCKey", why: "there are no workload keys; use Account or Comment"},
	}
}

func refusedNodeKeys() []refusedKey {
	return []refusedKey{
		{names: "ActiveFeatures AvailableFeatures Features Gres Weight Topology", why: inDocument},
		{names: "CertToken", why: "a node gets its certificate with a join token"},
		{names: "CpuBind", why: "cpus.bind in the cluster document sets the binding for all nodes"},
		{names: "NodeAddr NodeHostname", why: "a node's agent reports its own address when it connects"},
		{names: "ResumeAfter", why: "a node stays out of service until State=RESUME; a reservation with Flags=MAINT ends by itself"},
	}
}

func refusedPartitionKeys() []refusedKey {
	const unlimited = "UNLIMITED INFINITE"
	return []refusedKey{
		{"Alternate", "a job may name several partitions, and a submit rule may send it to another", "NONE"},
		{"CpuBind", "cpus.bind in the cluster document sets the binding for all partitions", "OFF"},
		{"DisableRootJobs RootOnly", "use AllowGroups, or a submit rule on the user", "NO"},
		{"LLN", "jobs are packed on nodes; a job may ask for --spread-job", "NO"},
		{"MaxCPUsPerNode MaxCPUsPerSocket", "give the partition a QoS that has MaxTRESPerNode, which limits each job", unlimited},
		{"MaxNodes", "give the partition a QoS that has MaxTRES=node=N, or use a submit rule", unlimited},
		{"MinNodes", "give the partition a QoS that has MinTRES=node=N, or use a submit rule", "0 1"},
		{"OverTimeLimit", "jobs end on time; --signal warns them", "NONE 0"},
		{"PowerDownOnIdle", "the key power of the cluster document says when nodes sleep", "NO"},
		{"ResumeTimeout SuspendTime SuspendTimeout", "the key power of the cluster document has it, for groups of nodes", ""},
		{"ReqResv", "reserve the partition's nodes instead", "NO"},
		{"SelectTypeParameters", "the key cpus of the cluster document holds for all partitions", "NONE"},
		{"Topology", "the cluster has one topology, in its document", ""},
	}
}

func refusedReservationKeys() []refusedKey {
	return []refusedKey{
		{names: "AllowedPartitions QOS", why: "Users, Groups and Accounts say who may use a reservation"},
		{names: "BurstBuffer", why: noBuffers},
		{names: "Comment", why: "a reservation has no free text but its name"},
		{names: "Features", why: "give Nodes; sinfo -N -o '%N %f' lists the features of each"},
		{names: "Skip", why: "set StartTime to that of the next occurrence"},
		{names: "TRESPerNode", why: "give CoreCnt a count for each node"},
		{names: "Watts", why: "power is not counted"},
	}
}
