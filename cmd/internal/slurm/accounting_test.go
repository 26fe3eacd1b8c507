package slurm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc"
)

// past holds a job that ran from 100 to 90 minutes ago, lost its node, and ran again from 60 to 30
// minutes ago; and an allocation that has run for 20 minutes.
func past(t *testing.T) *fake {
	f := &fake{config: &rpc.Config{Name: "lab"}}
	for _, text := range []string{
		`job{id:1 state:JOB_STATE_OUT_OF_MEMORY nodes:"n[1-2]" owner{name:"ann" group{name:"g"}} spec{account:"hep"}
		     submit_time{seconds:1799993000} totals{nodes:2 cpus:4 memory_mb:2000}
		     attempts{number:1 outcome:JOB_STATE_NODE_FAIL allocations{node:"n3" cpus:4} start_time{seconds:1799994000} end_time{seconds:1799994600}}
		     attempts{number:2 outcome:JOB_STATE_OUT_OF_MEMORY exit_signal:9 billing_thousandths:6500 start_time{seconds:1799996400} end_time{seconds:1799998200}
		              allocations{node:"n1" cpus:3 memory_mb:1500 gpu_indexes:0} allocations{node:"n2" cpus:1 memory_mb:500}
		              usage{user_time{seconds:61 nanos:500000000} peak_memory_bytes:11177984}}}
		 steps{attempt:2 name:"app" state:JOB_STATE_FAILED exit_code:2 nodes:"n[1-2]" totals{nodes:2 tasks:4 cpus:4 memory_mb:2000}
		       start_time{seconds:1799996400} end_time{seconds:1799997600} usage{user_time{seconds:3500} system_time{seconds:100} peak_memory_bytes:524288000}}`,
		`job{id:2 state:JOB_STATE_COMPLETING nodes:"n1" owner{name:"bo"} spec{allocation:true} submit_time{seconds:1799998800}
		     attempts{number:1 allocations{node:"n1" cpus:1} start_time{seconds:1799998800}}}`,
	} {
		f.history = append(f.history, parse(t, &rpc.JobHistory{}, text))
	}
	return serve(t, f)
}

// ago writes a time before the fake's clock as the commands read it.
func ago(minutes int) string {
	return now.Add(time.Duration(-minutes) * time.Minute).Format("2006-01-02T15:04:05")
}

func TestSacct(t *testing.T) {
	f, all := past(t), "sacct -a -S "+ago(200)
	f.expect(t, all+" -DPn -o JobID,State,ExitCode,Elapsed,TotalCPU,CPUTime,MaxRSS,NodeList", `
1|NODE_FAIL|0:0|00:10:00|00:00:00|00:40:00||n3
1.batch|CANCELLED|0:0|00:10:00|00:00:00|00:40:00||n3
1|OUT_OF_MEMORY|0:125|00:30:00|01:01:01|02:00:00||n[1-2]
1.batch|OUT_OF_MEMORY|0:125|00:30:00|01:01.500|01:30:00|10916K|n1
1.0|FAILED|2:0|00:20:00|01:00:00|01:20:00|512000K|n[1-2]
2|RUNNING|0:0|00:20:00|00:00:00|00:20:00||n1
`)
	f.expect(t, all+" -X -o jobid%-3,state%5,derived", "Job State DerivedExitCode \n--- ----- --------------- \n"+
		"1   OUT_+             2:0 \n2   RUNN+             0:0 \n")
	f.expect(t, "sacct -npj 1.0,2.batch --units=G -o JobID,MaxRSS,AllocTRES", "1.0|0.49G|cpu=4,mem=1.95G,node=2|\n")
	f.expect(t, all+" -XPn -I 4 -o AllocTRES", "billing=6,cpu=4,gres/gpu=1,mem=2000M,node=2\n")
	f.expect(t, "sacct -aXPn -o JobID,State -s R -S "+ago(95), "1|NODE_FAIL\n")
	f.expect(t, "sacct -aXPn -o JobID,State -s PD -S "+ago(70), "1|OUT_OF_MEMORY\n")
	f.expect(t, "sacct -aXPn -o JobID -s OOM -S "+ago(20)+" -E "+ago(0), "")
	f.expect(t, "sacct -aXPnT -o JobID,Elapsed -S "+ago(40)+" -E "+ago(15), "1|00:10:00\n2|00:05:00\n")
	f.refuses(t, "sacct -j abc", "", 1, "sacct: fatal: Bad job/step specified: abc")
	f.refuses(t, "sacct -S "+ago(0)+" -E "+ago(5), "", 1, "is after the end time")
}

func TestSeff(t *testing.T) {
	past(t).expect(t, "seff 1", `
Job ID: 1
Cluster: lab
User/Group: ann/g
State: OUT_OF_MEMORY (exit code 0)
Nodes: 2
Cores per node: 2
CPU Utilized: 01:01:01
CPU Efficiency: 50.85% of 02:00:00 core-walltime
Job Wall-clock time: 00:30:00
Memory Utilized: 1000.00 MB (estimated maximum)
Memory Efficiency: 50.00% of 1.95 GB
`)
}

// measured holds a job of 4,000 MiB. A step of four tasks on two nodes is followed by two small ones side by side.
func measured(t *testing.T) *fake {
	const small = `steps{attempt:1 number:%d nodes:"n1" totals{nodes:1 tasks:1} start_time{seconds:1799997600} end_time{seconds:1799997700}
		usage{peak_memory_bytes:629145600 total_memory_bytes:629145600 tasks:1 totals:[0,629145600,0,0,0,0]}}`
	return serve(t, &fake{config: &rpc.Config{Name: "lab"}, history: []*rpc.JobHistory{parse(t, &rpc.JobHistory{}, `
		job{id:1 state:JOB_STATE_COMPLETED nodes:"n[1-2]" submit_time{seconds:1799993000} totals{nodes:2 cpus:4 memory_mb:4000}
		    attempts{number:1 outcome:JOB_STATE_COMPLETED start_time{seconds:1799996400} end_time{seconds:1799998200}
		             allocations{node:"n1" cpus:2 memory_mb:2000} allocations{node:"n2" cpus:2 memory_mb:2000}}}
		steps{attempt:1 nodes:"n[1-2]" totals{nodes:2 tasks:4} start_time{seconds:1799996400} end_time{seconds:1799997600}
		      usage{peak_memory_bytes:838860800 total_memory_bytes:1048576000 tasks:4 totals:[8000,1048576000,4096,8,4096,2048,200,4194304]
		            extremes{max:5000 min:1000 min_task:1} extremes{max:734003200 max_task:3 max_node:1 min:104857600} extremes{max:1024 min:1024}
		            extremes{max:8} extremes{max:4096 max_task:1} extremes{max:2048 max_task:2 max_node:1} extremes{max:90} extremes{max:2097152}}}`+
		fmt.Sprintf(small, 1)+fmt.Sprintf(small, 2))}})
}

func TestUsageOfTasks(t *testing.T) {
	f := measured(t)
	for fields, want := range map[string]string{
		"MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS":                      "716800K|n2|3|256000K",
		"MaxDiskRead,MaxDiskReadTask,AveDiskRead":                  "4K|1|1K",
		"MaxDiskWrite,MaxDiskWriteNode,MaxPages,MinCPU,MinCPUTask": "2K|n2|8|00:00:01|1",
		"TRESUsageInTot":                      "cpu=00:00:08,fs/disk=4096,gres/gpumem=4096K,gres/gpuutil=200,mem=1024000K,pages=8,vmem=4K",
		"TRESUsageInMaxNode":                  "cpu=n1,fs/disk=n1,gres/gpumem=n1,gres/gpuutil=n1,mem=n2,pages=n1,vmem=n1",
		"TRESUsageOutAve,TRESUsageOutMaxTask": "fs/disk=512|fs/disk=2",
	} {
		f.expect(t, "sacct -nP -j 1.0 -o "+fields, want+"\n")
	}
	f.expect(t, "sacct -nP -j 1.1 -o MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MaxDiskRead", "614400K|n1|0|614400K|0\n")
	if got := f.run("seff 1", "").stdout; !strings.Contains(got, "Memory Utilized: 1.17 GB\nMemory Efficiency: 30.00% of 3.91 GB") {
		t.Errorf("seff printed:\n%s", got)
	}
}

func TestSreport(t *testing.T) {
	f, period := past(t), " -nP start="+ago(95)+" end="+ago(10)
	f.expect(t, "sreport cluster AccountUtilizationByUser tree format=account,login,used"+period, `
root||150
 root|bo|10
 physics||140
  hep||140
   hep|ann|140
`)
	f.expect(t, "sreport cluster AccountUtilizationByUser accounts=physics format=account,used"+period, "physics|140\nhep|140\nhep|140\n")
	f.expect(t, "sreport user top topcount=1 -t sec -T gres/gpu,billing"+period, "lab|ann||hep|gres/gpu|1800\nlab|ann||hep|billing|11700\n")
	f.refuses(t, "sreport cluster Happiness", "", 1, "the reports are")
}

func TestSshare(t *testing.T) {
	f := &fake{}
	for _, text := range []string{
		`usage:200 usage_fraction:1`,
		`path:"hep" kind:"account" shares:3 share_fraction:0.75 usage:50 usage_fraction:0.25`,
		`path:"hep" path:"ann" kind:"user" shares_of_parent:true usage:50 usage_fraction:1 rank:1 factor:1`,
		`path:"bo" kind:"user" shares:1 share_fraction:0.25 usage:150 usage_fraction:0.75 rank:2 factor:0.5`,
		`path:"cy" kind:"user" rank:3 factor:0.25`,
	} {
		f.shares = append(f.shares, parse(t, &rpc.Share{}, text))
	}
	serve(t, f).expect(t, "sshare -aP -o Account,User,RawShares,NormUsage,FairShare,LevelFS", `
Account|User|RawShares|NormUsage|FairShare|LevelFS
root|||||
 hep||3|0.250000||3.000000
  hep|ann|parent|0.250000|1.000000|0.000000
 root|bo|1|0.750000|0.500000|0.333333
 root|cy|0|0.000000|0.250000|0.000000
`)
	f.expect(t, "sshare -UnP -u ann -o Account,RawUsage", "hep|50\n")
}

func TestAShrunkJobCountsAtEachSize(t *testing.T) {
	f := serve(t, &fake{history: []*rpc.JobHistory{parse(t, &rpc.JobHistory{}, `
		job{id:1 state:JOB_STATE_COMPLETED owner{name:"ann"} submit_time{seconds:1799996400} nodes:"n1" totals{nodes:1 cpus:2 memory_mb:1024}
		    attempts{number:1 outcome:JOB_STATE_COMPLETED start_time{seconds:1799996400} end_time{seconds:1799998200}
		             allocations{node:"n1" cpus:2 memory_mb:1024} allocations{node:"n2" cpus:2 memory_mb:1024}
		             resizes{time{seconds:1799997000} nodes:"n2"}}}
		steps{attempt:1 state:JOB_STATE_COMPLETED nodes:"n[1-2]" totals{nodes:2} start_time{seconds:1799996400} end_time{seconds:1799996900}
		      usage{total_memory_bytes:1610612736}}`)}})
	f.expect(t, "sacct -XPn -j 1 -o State,NodeList,Elapsed,CPUTime", "COMPLETED|n1|00:30:00|01:20:00\n")
	f.expect(t, "sacct -DXPn -j 1 -o State,NodeList,Elapsed,CPUTime", "RESIZING|n[1-2]|00:10:00|00:40:00\nCOMPLETED|n1|00:20:00|00:40:00\n")
	if got := f.run("seff 1", "").stdout; !strings.Contains(got, "of 01:20:00 core-walltime") || !strings.Contains(got, "Memory Efficiency: 75.00% of 2.00 GB") {
		t.Errorf("seff printed:\n%s", got)
	}
}
