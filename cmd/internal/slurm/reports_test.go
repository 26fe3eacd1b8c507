package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
)

func (f *fake) ListPeriods(_ context.Context, r *rpc.ListPeriodsRequest) (*rpc.ListPeriodsResponse, error) {
	reply := &rpc.ListPeriodsResponse{Now: timestamppb.New(now)}
	for _, period := range f.periods {
		if len(r.Kinds) == 0 || slices.Contains(r.Kinds, period.Kind()) {
			reply.Periods = append(reply.Periods, period)
		}
		reply.FirstTime = f.periods[0].StartTime
	}
	return reply, nil
}

// during writes the start and the end of something, in minutes ago. An end of 0 has not come.
func during(from, until int64) string {
	text := fmt.Sprintf(" start_time{seconds:%d} ", now.Unix()-60*from)
	if until != 0 {
		text += fmt.Sprintf("end_time{seconds:%d} ", now.Unix()-60*until)
	}
	return text
}

// centre holds 100 minutes of a cluster with two nodes of 4 CPUs, and a third that is deleted after 50. In minutes ago:
//
//	n1  is drained from 80 to 50, with job 1 on 2 CPUs from 90 to 70; and is in the reservation class from 20 to 10, with job 3 on 1 CPU
//	n2  is down from 60 to 40, and in maintenance from 50 to 30; and has job 2 on 4 CPUs from 10 on, which has waited since 30
//	n3  sleeps from 100 to 50
func centre(t *testing.T) *fake {
	f := &fake{config: &rpc.Config{Name: "lab"}}
	node := func(name, rest string) string {
		return fmt.Sprintf(`node{name:%q size{nodes:1 cpus:4 memory_mb:1000 gpus:1} %s}`, name, rest)
	}
	for _, text := range []string{
		during(100, 80) + node("n1", ""),
		during(100, 60) + node("n2", ""),
		during(100, 50) + node("n3", `conditions:NODE_CONDITION_POWERED_DOWN mark{reason:"Powered down"}`),
		during(80, 50) + node("n1", `conditions:NODE_CONDITION_DRAINED mark{reason:"bad disk" actor:"ann" actor_uid:7}`),
		during(60, 40) + node("n2", `conditions:[NODE_CONDITION_DOWN,NODE_CONDITION_NOT_RESPONDING] mark{reason:"Not responding"}`),
		during(70, 30) + `reservation{name:"m" nodes:"n2" maintenance:true` + during(50, 30) + `}`,
		during(50, 0) + node("n1", ""),
		during(40, 0) + node("n2", ""),
		during(25, 10) + `reservation{name:"class" nodes:"n1"` + during(20, 10) + `}`,
	} {
		f.periods = append(f.periods, parse(t, &rpc.Period{}, text))
	}
	job := func(id int, state, spec string, submitted int64, attempt string) {
		text := fmt.Sprintf(`job{id:%d state:JOB_STATE_%s nodes:"n" owner{name:"ann"} spec{%s} submit_time{seconds:%d} eligible_time{seconds:%[4]d} attempts{number:1 %s}}`,
			id, state, spec, now.Unix()-60*submitted, attempt)
		f.history = append(f.history, parse(t, &rpc.JobHistory{}, text))
	}
	job(1, "COMPLETED", `account:"hep" qos:"normal" resources{licenses{name:"matlab" count:3}}`, 90, during(90, 70)+`allocations{node:"n1" cpus:2 gpu_indexes:0}`)
	job(2, "RUNNING", `account:"physics" qos:"urgent"`, 30, during(10, 0)+`allocations{node:"n2" cpus:4}`)
	job(3, "COMPLETED", `account:"hep" qos:"urgent" resources{reservation:"class"}`, 20, during(20, 10)+`allocations{node:"n1" cpus:1}`)
	return serve(t, f)
}

func lastMinutes(minutes int) string { return " start=" + ago(minutes) + " end=" + ago(0) }

func TestClusterUtilization(t *testing.T) {
	f, period := centre(t), lastMinutes(100)
	rule := strings.Repeat("-", 80)
	f.expect(t, "sreport cluster utilization"+period, rule+`
Cluster Utilization `+ago(100)+` - `+now.Add(-time.Second).Format("2006-01-02T15:04:05")+`
Usage reported in CPU Minutes
`+rule+`
  Cluster Allocate     Down PLND Dow     Idle  Planned Reported 
--------- -------- -------- -------- -------- -------- -------- 
      lab      120      140      280      380       80     1000 
`)
	f.expect(t, "sreport -nP -t percent cluster util"+period, "lab|12.00%|14.00%|28.00%|38.00%|8.00%|100.00%\n")
	f.expect(t, "sreport -nP -t hourper cluster util format=alloc,reported,trescount"+lastMinutes(200), "2(12.00%)|17(50.00%)|8\n")
	f.expect(t, "sreport -nP -T gres/gpu cluster util"+period, "lab|gres/gpu|30|30|70|120|0|250\n")
	f.expect(t, "sreport -nP cluster util start="+ago(75)+" end="+ago(65), "lab|10|30|40|40|0|120\n")
	session := "parsable2\ncluster util format=alloc" + period + "\ntime percent\nparsable\ncluster util" + period + "\ntime ages\nquit\nbogus\n"
	if got := f.run("sreport -n", session); got.stdout != "120\nlab|12.00%|14.00%|28.00%|38.00%|8.00%|100.00%|\n" || !strings.Contains(got.stderr, "time ages: ") {
		t.Errorf("a session gave %+v", got)
	}
	allocated := "cluster util format=alloc" + period
	if got := f.run("sreport -nP", allocated+" clusters=lab\n"+allocated+" clusters=other\n"+allocated); got.stdout != "120\n120\n" || !strings.Contains(got.stderr, "no cluster 'other'") {
		t.Errorf("a session that names clusters gave %+v", got)
	}
	f.refuses(t, "sreport -T node cluster util"+period, "", 1, "use -T cpu")
	f.refuses(t, "sreport cluster util users=ann", "", 1, "users=ann: the conditions of this report are")
}

func TestUtilizationBeforeTheNodesHaveARecord(t *testing.T) {
	f := centre(t)
	f.periods, f.nodes = nil, []*rpc.Node{{Name: "n1", Hardware: &rpc.Hardware{Cpus: 10}}}
	f.expect(t, "sreport -QnP cluster util format=alloc,reported"+lastMinutes(100), "90|900\n")
	f.expect(t, "sreport -QnP -t percent user top group format=used"+lastMinutes(100), "10.00%\n")
	if got := f.run("sreport cluster util"+lastMinutes(100), ""); !strings.Contains(got.stderr, "the nodes have no record before") {
		t.Errorf("it warned %q", got.stderr)
	}
}

func TestUtilizationWhileNodesMoveOver(t *testing.T) {
	f, period := centre(t), lastMinutes(100)
	// Of the nodes that still run Slurm's jobs, the cluster knows the size of one.
	f.nodes = []*rpc.Node{{Name: "late", Hardware: &rpc.Hardware{Cpus: 100}}}
	f.history = append(f.history, parse(t, &rpc.JobHistory{}, `job{id:4 state:JOB_STATE_COMPLETED nodes:"n" owner{name:"bob"} spec{}
		attempts{number:1`+during(100, 50)+`allocations{node:"late" cpus:80} allocations{node:"retired" cpus:20}}}`))
	f.expect(t, "sreport -QnP cluster util format=alloc,reported"+period, "5120|12000\n")
	f.expect(t, "sreport -QnP -t percent user top topcount=1 format=used"+period, "41.67%\n")
	if got := f.run("sreport cluster util"+period, ""); !strings.Contains(got.stderr, "some of the nodes have no record before") {
		t.Errorf("it warned %q", got.stderr)
	}
}

func TestOtherReports(t *testing.T) {
	f, period := centre(t), lastMinutes(100)
	for line, want := range map[string]string{
		"-t minper user top format=account,used":                 "hep|50(5.00%)\nphysics|40(4.00%)\n",
		"-T license/matlab user top topcount=1 format=tres,used": "license/matlab|60\n",
		"cluster AccountUtilizationByQOS accounts=hep":           "lab|hep||50|0\nlab|hep|normal|40|0\nlab|hep|urgent|10|0\n",
		"job sizes": "lab|root|90|0|0|0|0|100.00%\n",
		"job SizesByAccount grouping=2,4 flatview":                 "lab|hep|10|40|0|55.56%\nlab|physics|0|0|40|44.44%\n",
		"job SizesByAccount grouping=2 acctasparent -t percent":    "lab|physics|11.11%|88.89%|100.00%\n",
		"job sizes grouping=individual printjobcount accounts=hep": "lab|hep|1|1|100.00%\n",
		"reservation util format=name,totaltime,allocated,idle":    "m|00:20:00|0|80\nclass|00:10:00|10|30\n",
	} {
		f.expect(t, "sreport -nP "+line+period, want)
	}
	if got := f.run("sreport -P job sizes grouping=2,4"+period, "").stdout; !strings.Contains(got, "\nCluster|Account|0-1 CPUs|2-3 CPUs|>= 4 CPUs|% of cluster\n") {
		t.Errorf("the sizes are:\n%s", got)
	}
	f.refuses(t, "sreport job sizes grouping=4,2", "", 1, "rising sizes")
	f.refuses(t, "sreport -T cpu,mem job sizes", "", 1, "one TRES at a time")
}

func TestShowEvent(t *testing.T) {
	f := centre(t)
	f.expect(t, "sacctmgr show event all_time nodes=n1", `
   Cluster NodeName                  TimeStart             TimeEnd  State                         Reason       User 
---------- --------------- ------------------- ------------------- ------ ------------------------------ ---------- 
       lab n1              `+ago(80)+` `+ago(50)+`  DRAIN                       bad disk     ann(7) 
`)
	for line, want := range map[string]string{
		"event=node format=nodename,state,stateraw,duration":   "n3|IDLE~|4098|00:50:00\nn1|DRAIN|514|00:30:00\nn2|DOWN*|2049|00:20:00\n",
		"event=cluster format=clusternodes,tres,duration":      "n[1-3]|cpu=12,gres/gpu=3,mem=3000M,node=3|00:50:00\nn[1-2]|cpu=8,gres/gpu=2,mem=2000M,node=2|00:50:00\n",
		"where states=down,drained format=nodename":            "n1\nn2\n",
		"user=ann format=nodename":                             "n1\n",
		"reason=Not~responding mincpus=4 format=nodename,user": "n2|quorate\n",
		"condflags=open": "",
		"nodes=":         "",
	} {
		f.expect(t, "sacctmgr -nP list events all_time "+line, want)
	}
	f.refuses(t, "sacctmgr show event states=busy", "", 1, "the states are DOWN, DRAIN")
	f.refuses(t, "sacctmgr show event colour=red", "", 1, "Unknown condition: colour=red")
}
