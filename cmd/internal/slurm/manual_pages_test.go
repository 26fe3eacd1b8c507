package slurm

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
)

// The names are those of Slurm's manual pages.
func TestEachFieldOfTheManualsPrintsOrIsRefusedByName(t *testing.T) {
	f := serve(t, &fake{jobs: queue(t), config: &rpc.Config{Name: "lab"}})
	for command, names := range map[string]string{
		"squeue -O ": `Account AccrueTime admin_comment AllocNodes AllocSID ArrayJobID ArrayTaskID AssocID BatchFlag BatchHost BoardsPerNode
			BurstBuffer BurstBufferState ClusterFeature Command Comment Contiguous Container ContainerID Cores CoreSpec CPUFreq cpus-per-task
			cpus-per-tres Deadline DelayBoot Dependency DerivedEC EligibleTime EndTime ExcNodes exit_code Feature GroupID GroupName HetJobID
			HetJobIDSet HetJobOffset JobArrayID JobID LastSchedEval Licenses LicensesAlloc MaxCPUs MaxNodes MCSLabel mem-per-tres MinCpus MinMemory
			MinTime MinTmpDisk Name Network Nice NodeList Nodes NTPerBoard NTPerCore NTPerNode NTPerSocket NumCPUs NumNodes NumTasks Origin OriginRaw
			OverSubscribe Partition PendingTime PreemptTime Prefer Priority PriorityLong Profile QOS Reason ReasonList Reboot ReqNodes ReqSwitch Requeue
			Reservation RestartCnt ResvPort SchedNodes SCT SegmentSize SiblingsActive SiblingsActiveRaw SiblingsViable SiblingsViableRaw
			Sockets SPerBoard StartTime State StateCompact STDERR STDIN STDOUT StepID StepName StepState SubmitTime system_comment Threads TimeLeft
			TimeLimit TimeUsed tres-alloc tres-bind tres-freq tres-per-job tres-per-node tres-per-socket tres-per-step tres-per-task UserID UserName
			Wait4Switch WCKey WorkDir`,
		"sinfo -O ": `All AllocMem AllocNodes Available Cluster Comment Cores CPUs CPUsLoad CPUsState DefaultTime Disk Extra Features features_act
			FreeMem Gres GresUsed Groups MaxCPUsPerNode Memory NodeAddr NodeAI NodeAIOT NodeHost NodeList Nodes OverSubscribe Partition PartitionName
			Port PreemptMode PriorityJobFactor PriorityTier Reason Root Size SocketCoreThread Sockets StateCompact StateComplete StateLong Threads
			Time TimeStamp User UserLong Version Weight`,
	} {
		for name := range strings.FieldsSeq(names) {
			if got := f.run(command+name, ""); got.status != 0 && !strings.Contains(got.stderr, "the field "+name+" is not supported: ") {
				t.Errorf("%s%s: %+v", command, name, got)
			}
		}
	}
}

func TestSqueueHasTheOptionsOfNewerSlurms(t *testing.T) {
	jobs := queue(t)
	jobs[2].Spec.Partitions = []string{"batch", "short"}
	jobs[2].Spec.Resources = parse(t, &rpc.Resources{}, `min_nodes:1 max_nodes:3 cpus_per_gpu:2 memory_per_gpu_mb:100 max_switches:1 switch_wait{seconds:300}`)
	f := serve(t, &fake{jobs: jobs, priorities: []*rpc.JobPriority{{JobId: 9, Partition: "batch", Priority: 3}, {JobId: 9, Partition: "short", Priority: 2}}})
	f.expect(t, "squeue -h -P -S i,P -o %A,%P,%Q", "2,batch,5\n4,batch,0\n9,batch,3\n9,short,2\n")
	f.expect(t, "squeue -h --running-over=0:35 -o %A", "2\n")
	f.expect(t, "squeue -h --running-over=0:36 -o %A", "")
	f.expect(t, "squeue -h --running-under=1 -o %A", "2\n")
	f.expect(t, "squeue -h -Si -O MaxNodes:0|,cpus-per-tres:0|,mem-per-tres:0|,Wait4Switch:0|,NTPerCore:0", `
2|N/A|N/A|0:00|N/A
1|N/A|N/A|0:00|N/A
3|gres/gpu:2|gres/gpu:100|5:00|N/A
`)
	f.refuses(t, "squeue -O DerivedEC", "", 1, "sacct -o DerivedExitCode")
	for line, want := range map[string]string{"squeue --helpFormat": "JobArrayID", "sinfo --helpformat": "%P", "sinfo --helpstate": "drained", "sacct --helpreason": "JobHeldUser"} {
		if got := f.run(line, ""); got.status != 0 || !strings.Contains(got.stdout, want) {
			t.Errorf("%s: %+v", line, got)
		}
	}
}

func TestAccountingCommandsRefuseSlurmsOtherWordsByName(t *testing.T) {
	f := serve(t, &fake{})
	f.refuses(t, "sacctmgr archive dump", "", 1, "archive is not supported: the history")
	f.refuses(t, "sacctmgr show trans", "", 1, "transactions is not supported: use quorate audit")
	f.refuses(t, "sacctmgr modify job where jobid=1 set comment=x", "", 1, "jobs is not supported")
	f.refuses(t, "sreport job SizesByWckey", "", 1, "SizesByWckey is not supported: workload keys")
}
