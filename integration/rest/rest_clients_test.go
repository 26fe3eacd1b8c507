//go:build rest

package rest

import (
	"fmt"
	"net/http"
	"os/user"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/slurmschema"
)

const portalDocument = `name: lab
licenses: [{name: matlab, count: 4}]
nodes: [{names: "node[1-2]", features: [fast], gpus: [{type: h100, count: 2}]}]
partitions:
  - {name: batch, default: true, max_time: 2h}
  - {name: secret, hidden: true, nodes: node2}
`

// A portal is a cluster with a job in each state that clients read, and a quorate rest.
type portal struct {
	*harness.Cluster
	rest                     *restClient
	me                       string
	running, waiting, failed string
}

func startPortal(t *testing.T) *portal {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 4, MemoryMB: 4096, GPUs: 2, Config: portalDocument})
	p := &portal{Cluster: c, rest: startREST(t, c), me: me.Username}
	c.Shell(`set -e
sacctmgr -i add qos high Priority=10 MaxWall=90 MaxTRESPU=cpu=6,gres/gpu=2 MaxJobsPU=3 GrpSubmit=50 UsageFactor=0.5
sacctmgr -i add account science Description=Science Organization=uni Fairshare=3 MaxJobs=7 QOS=normal,high GrpTRESMins=cpu=100000
sacctmgr -i add account physics Parent=science GrpTRES=cpu=8
sacctmgr -i add user ` + p.me + ` Account=physics DefaultAccount=physics
sacctmgr -i add user nobody Account=science MaxJobs=2
sacctmgr -i add coordinator Account=science Names=nobody
scontrol create reservation ReservationName=later StartTime=now+1day Duration=60 Nodes=node2 Users=nobody Flags=MAINT`).Succeeded(t)
	submit := func(state string, args ...string) string {
		id := c.Submit(args...)
		c.AwaitState(id, state)
		return fmt.Sprint(id)
	}
	p.failed = submit("FAILED", "-J", "broken", "-t", "5", "--wrap", "exit 3")
	p.running = submit("RUNNING", "-J", "train", "-w", "node1", "-c", "2", "--mem=512", "--gres=gpu:1", "-L", "matlab", "-t", "30", "-q", "high", "--wrap", harness.Gate("train"))
	p.waiting = submit("PENDING", "-J", "next", "-d", "afterok:"+p.running, "--wrap", "true")
	return p
}

// TestRESTClients makes the calls of each known client, and checks what that client reads.
func TestRESTClients(t *testing.T) {
	t.Parallel()
	p := startPortal(t)
	for _, client := range []struct {
		name     string
		versions []string
		test     func(*restClient)
	}{
		{"slurm-exporter", []string{"v0.0.43"}, p.exporter},
		{"prometheus-slurm-exporter", []string{"v0.0.42"}, p.sharesExporter},
		{"GCM", slurmschema.Versions, p.exporter},
		{"Slurm-web", slurmschema.Versions, p.slurmWeb},
		{"jontk-slurm-client", []string{latest}, p.discovery},
		{"accounting", slurmschema.Versions, p.accounting},
		// These change the cluster.
		{"FirecREST", slurmschema.Versions, p.firecREST},
		{"slurm-client", slurmschema.Versions, p.slinky},
		{"operators", []string{latest}, p.operators},
	} {
		for _, version := range client.versions {
			t.Run(client.name+"/"+version, func(t *testing.T) { client.test(p.rest.in(t, version)) })
		}
	}
}

func (p *portal) exporter(r *restClient) {
	jobs := r.get("jobs/").at("jobs")
	jobs.where("job_id", p.running).expect(facts{
		"job_state": `["RUNNING"]`, "user_name": p.me, "account": "physics", "partition": "batch", "cpus": "*2", "node_count": "*1",
		"memory_per_node": "*512", "job_resources.nodes.allocation.0.cpus.count": "2", "job_resources.nodes.allocation.0.memory.allocated": "512",
	})
	jobs.where("job_id", p.waiting).expect(facts{"job_state": `["PENDING"]`, "state_reason": "Dependency"})
	r.get("nodes/").at("nodes").where("name", "node1").expect(facts{
		"state": `["MIXED"]`, "cpus": "4", "alloc_cpus": "2", "alloc_idle_cpus": "2", "real_memory": "4096", "alloc_memory": "512", "partitions": `["batch"]`,
	})
	r.get("partitions/").expect(facts{"partitions.0.name": "batch", "partitions.0.nodes.total": "2", "partitions.0.cpus.total": "8"})
	statistics := r.get("diag/").at("statistics")
	statistics.expect(facts{"jobs_submitted": "3", "jobs_started": "2", "jobs_pending": "1", "jobs_running": "1", "agent_queue_size": "0"})
	for _, key := range []string{"server_thread_count", "schedule_cycle_mean", "schedule_cycle_total", "bf_cycle_mean"} {
		if statistics.at(key).String() == "0" {
			r.t.Errorf("%s is 0", key)
		}
	}
}

func (p *portal) sharesExporter(r *restClient) {
	p.exporter(r)
	shares := r.get("shares").at("shares.shares")
	shares.where("name", "science").expect(facts{
		"parent": "root", "shares": "*3", "type": `["ASSOCIATION"]`, "cluster": "lab", "tres.group_minutes.0.name": "cpu", "tres.group_minutes.0.value": "*100000",
	})
	shares.where("name", "nobody").expect(facts{"parent": "science", "type": `["USER"]`, "usage": "0", "fairshare.level": "*infinite"})
	if names := r.get("shares?accounts=science&users=somebody").at("shares.shares").each("name"); names != "science" {
		r.t.Errorf("the filtered shares are %s", names)
	}
}

func (p *portal) slurmWeb(r *restClient) {
	r = r.with("X-SLURM-USER-NAME", p.me)
	claims := jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(r.headers.Get("X-SLURM-USER-TOKEN"), claims)
	if err != nil || claims["sun"] != p.me || int(claims["exp"].(float64)-claims["iat"].(float64))/10 != 180 {
		r.t.Errorf("the token's claims are %v: %v", claims, err)
	}
	r.get("ping").expect(facts{
		"pings.0.hostname": "ctl1", "pings.0.pinged": "UP", "pings.0.responding": "true", "pings.0.mode": "primary", "pings.0.primary": "true",
		"meta.slurm.cluster": "lab", "meta.slurm.version.major": "25", "meta.slurm.version.minor": "11", "meta.client.user": p.me,
	})
	if ids := r.get("jobs").at("jobs").each("job_id"); ids != p.failed+" "+p.running+" "+p.waiting {
		r.t.Errorf("the jobs are %s", ids)
	}
	r.get("job/" + p.running).at("jobs.0").expect(facts{
		"name": "train", "qos": "high", "nodes": "node1", "time_limit": "*30", "tres_per_node": "gres/gpu:1", "gres_detail": `["gpu:h100:1(IDX:0)"]`,
		"current_working_directory": p.Work,
	})
	r.fails("GET job/9999", "", http.StatusNotFound, "2017", "Unable to query JobId=9999").expect(facts{"jobs": "[]"})
	r.get("db/job/" + p.failed).at("jobs.0").expect(facts{
		"name": "broken", "user": p.me, "state.current": `["FAILED"]`, "exit_code.return_code": "*3", "time.limit": "*5", "steps.0.step.name": "batch",
	})
	r.get("db/job/9999").expect(facts{"jobs": "[]"})
	r.get("node/node1").at("nodes.0").expect(facts{"gres": "gpu:h100:2", "gres_used": "gpu:h100:1(IDX:0)", "features": `["fast"]`})
	r.fails("GET node/nowhere", "", http.StatusOK, "0", "Failure to query node nowhere")
	r.get("nodes").expect(facts{"nodes.1.name": "node2"})
	r.get("partitions").expect(facts{"partitions.0.maximums.time": "*120"})
	r.get("reservations").at("reservations.0").expect(facts{"name": "later", "users": "nobody", "node_list": "node2", "node_count": "1", "flags.0": "MAINT"})
	r.get("db/qos").at("qos").where("name", "high").expect(facts{
		"priority": "*10", "usage_factor": "*0.5", "limits.max.wall_clock.per.job": "*90", "limits.max.jobs.active_jobs.per.user": "*3",
		"limits.max.jobs.count": "*50", "limits.max.active_jobs.count": "*infinite", "limits.max.tres.per.user.0.type": "cpu",
		"limits.max.tres.per.user.0.count": "6", "limits.max.tres.per.user.1.name": "gpu", "limits.max.tres.per.user.1.count": "2",
	})
	r.get("db/accounts").at("accounts").where("name", "science").expect(facts{"description": "Science", "organization": "uni", "associations": "[]"})
	associations := r.get("db/associations").at("associations")
	associations.where("lineage", "/science/physics/").expect(facts{
		"account": "physics", "user": "", "parent_account": "science", "max.tres.total.0.count": "8", "max.jobs.active": "*7", "qos": `["high","normal"]`,
	})
	associations.where("lineage", "/science/0-nobody/").expect(facts{"user": "nobody", "max.jobs.active": "*2", "shares_raw": "1"})
}

func (p *portal) discovery(r *restClient) {
	_, text := r.send(http.MethodGet, "/openapi/v3", nil)
	if version := decode(r.t, text).at("info.version").String(); !regexp.MustCompile(`^Slurm-25\.11\.\d+$`).MatchString(version) {
		r.t.Errorf("info.version is %s", version)
	}
	r.with("X-SLURM-USER-TOKEN", "").with("Authorization", "Bearer "+r.headers.Get("X-SLURM-USER-TOKEN")).get("ping/")
	for _, path := range []string{"/openapi", "/openapi.json", "/openapi/v3/", "/openapi.yaml"} {
		if response, text := r.send(http.MethodGet, path, nil); response.StatusCode != http.StatusOK || !strings.Contains(string(text), "slurm_v0042_get_jobs") {
			r.t.Errorf("%s has the status %d", path, response.StatusCode)
		}
	}
}

// accounting covers the reads that no client of the list makes.
func (p *portal) accounting(r *restClient) {
	r.get("db/ping").expect(facts{"pings.0.responding": "true", "meta.plugin.type": "openapi/slurmdbd"})
	r.get("db/tres").at("TRES").where("name", "gpu:h100").expect(facts{"type": "gres"})
	r.get("db/qos/normal").expect(facts{"qos.0.name": "normal", "qos.0.usage_factor": "*1"})
	r.get("db/account/physics?with_assocs&with_coords=true").at("accounts.0").expect(facts{
		"associations.1.user": p.me, "coordinators": `[{"direct":false,"name":"nobody"}]`,
	})
	r.get("db/user/nobody?with_coords=1").at("users.0").expect(facts{
		"default.account": "science", "administrator_level": `["None"]`, "coordinators": `[{"direct":false,"name":"physics"},{"direct":true,"name":"science"}]`,
	})
	id := r.get("db/association?account=physics&user=" + p.me).at("associations.0.id").String()
	r.get("db/job/" + p.failed).expect(facts{"jobs.0.association.id": id})
	now := time.Now().Unix()
	for query, want := range map[string]string{
		"db/users?default_account=physics":                               p.me,
		"db/qos?name=high,other":                                         "high",
		"db/jobs?start_time=1":                                           "broken train next",
		"db/jobs?start_time=now-1hour&job_name=train,next":               "train next",
		"db/jobs?start_time=1&users=nobody":                              "",
		"db/jobs?start_time=1&qos=high&account=physics":                  "train",
		"db/jobs?state=running":                                          "train",
		"db/jobs?step=" + p.failed:                                       "broken",
		fmt.Sprint("db/jobs?start_time=1&end_time=", now-600):            "",
		fmt.Sprint("db/jobs?start_time=1&state=failed&end_time=", now+1): "broken",
	} {
		key, _, _ := strings.Cut(strings.TrimPrefix(query, "db/"), "?")
		if got := r.get(query).at(key).each("name"); got != want {
			r.t.Errorf("%s lists %q, want %q", query, got, want)
		}
	}
	r.get("db/jobs?skip_steps=true&step=" + p.failed).expect(facts{"jobs.0.steps": "[]"})
	if got := r.get("db/associations?account=science&Include+sub+acct+information=true").at("associations").each("account"); got != "science science physics physics" {
		r.t.Errorf("the associations below science are of %s", got)
	}
	r.get("licenses").at("licenses.0").expect(facts{"LicenseName": "matlab", "Total": "4", "Used": "1"})
}

func (p *portal) firecREST(r *restClient) {
	r = r.with("X-SLURM-USER-NAME", p.me)
	out := r.version + ".out"
	answer := r.call("POST job/submit", `{"job": {"name": "f7t", "account": "physics", "current_working_directory": "`+p.Work+`", "standard_output": "`+out+`",
		"standard_input": "/dev/null", "environment": ["PATH=/usr/bin:/bin", "F7T_version=v2", "EMPTY"], "constraints": "fast",
		"script": "#!/bin/sh\n#SBATCH --time=7\necho $F7T_version-${EMPTY-unset}-; `+harness.Gate(r.version)+`"}}`)
	answer.expect(facts{"step_id": "batch"})
	harness.ExpectText(r.t, answer.at("warnings").each("description")+answer.at("job_submit_user_msg").String(), "line 2, have no effect")
	id := answer.at("job_id").String()
	p.AwaitGate(r.version)
	harness.ExpectText(r.t, p.ReadFile(out), "v2--")
	r.get("job/" + id).at("jobs.0").expect(facts{"user_name": p.me, "job_state": `["RUNNING"]`, "time_limit": "*120", "name": "f7t"})
	r.get("jobs?account=physics").at("jobs").where("job_id", id)
	r.get("db/jobs?account=physics").at("jobs").where("job_id", id).expect(facts{"user": p.me, "working_directory": p.Work, "state.current": `["RUNNING"]`})
	r.call("DELETE job/"+id, "").expect(facts{"status": "[]"})
	p.AwaitState(uint64(answer.at("job_id").raw.(float64)), "CANCELLED")
	r.get("db/job/" + id).expect(facts{"jobs.0.state.current": `["CANCELLED"]`})
	r.call("DELETE job/"+id, "").expect(facts{"status.0.error.code": "2021", "status.0.job_id": "*" + id})
	r.get("db/associations?user="+p.me).at("associations").where("account", "physics").expect(facts{"is_default": "true"})
	for query, want := range map[string]string{"partitions": "batch", "partitions?flags=all": "batch secret", "partition/secret": "secret"} {
		if got := r.get(query).at("partitions").each("name"); got != want {
			r.t.Errorf("%s lists %q, want %q", query, got, want)
		}
	}
	r.get("nodes").expect(facts{"nodes.0.cpus": "4"})
	r.get("reservations").expect(facts{"reservations.0.name": "later"})
	r.get("ping").expect(facts{"pings.0.pinged": "UP"})
}

func (p *portal) slinky(r *restClient) {
	r.get("ping/").expect(facts{"pings.0.responding": "true"})
	r.get("reconfigure/")
	r.get("partition/batch").expect(facts{"partitions.0.partition.state": `["UP"]`})

	id := r.call("POST job/submit", submission(p.Work, "true", `, "hold": true, "begin_time": {"set": true, "number": 4000000000}, "comment": "old"`)).at("job_id").String()
	r.get("job/" + id).at("jobs.0").expect(facts{"hold": "true", "comment": "old"})
	r.call("POST job/"+id, `{"comment": "", "name": "renamed", "time_limit": {"set": true, "number": 45}, "tasks": 2, "memory_per_node": 100, "hold": false, "requeue": false}`)
	r.get("job/" + id).at("jobs.0").expect(facts{
		"hold": "false", "comment": "", "name": "renamed", "time_limit": "*45", "tasks": "*2", "memory_per_node": "*100", "requeue": "false", "state_reason": "BeginTime",
	})
	r.call("POST job/"+id, `{"minimum_cpus": 4, "tres_per_job": "gres/gpu:2", "shared": ["user"]}`)
	r.get("job/" + id).at("jobs.0").expect(facts{"cpus": "*4", "tres_per_job": "gres/gpu:2", "shared": `["user"]`})
	r.call("DELETE jobs/", `{"job_name": "renamed", "job_state": ["PENDING"]}`)
	r.get("job/" + id).expect(facts{"jobs.0.job_state": `["CANCELLED"]`})

	r.call("POST node/node2", `{"comment": "{\"podName\": \"worker-2\"}", "extra": "old"}`)
	r.call("POST node/node2", `{"state": ["DRAIN"], "reason": "slurm-operator: scale-in", "extra": ""}`)
	r.get("node/node2").at("nodes.0").expect(facts{
		"state.1": "DRAIN", "reason": "slurm-operator: scale-in", "comment": `{"podName": "worker-2"}`, "extra": "",
	})
	r.call("POST nodes/", `{"name": ["node2"], "state": ["UNDRAIN"]}`)
	r.get("node/node2").expect(facts{"nodes.0.reason": ""})
}

// operators makes the calls that Slinky's library has from v0.0.44 on.
func (p *portal) operators(r *restClient) {
	r.get("resources/" + p.running).at("nodes.0").expect(facts{
		"node": "node1", "sockets_per_node": "1", "cores_per_socket": "4", "mem_alloc": "512", "gres": `[{"count":1,"index":"0","name":"gpu","type":"h100"}]`,
	})
	r.fails("GET resources/"+p.waiting, "", http.StatusInternalServerError, "2024", "has not started")

	r.call("POST reservation", `{"name": "upgrade", "start_time": {"set": true, "number": 4000000000}, "duration": {"set": true, "number": 30},
		"node_list": ["node1", "node2"], "users": ["nobody"], "flags": ["MAINT", "IGNORE_JOBS"]}`).at("reservations.0").expect(facts{
		"name": "upgrade", "end_time": "*4000001800", "node_list": `["node1","node2"]`,
	})
	changed := r.call("POST reservations/", `{"reservations": [{"name": "upgrade", "duration": 60, "flags": ["NO_MAINT"]},
		{"start_time": 4100000000, "end_time": 4100000600, "accounts": "physics", "tres": [{"type": "license", "name": "matlab", "count": 2}]}]}`)
	changed.at("reservations").where("start_time", "*4100000000").expect(facts{"licenses": `["matlab:2"]`, "accounts": `["physics"]`})
	r.get("reservation/upgrade").at("reservations.0").expect(facts{"end_time": "*4000003600", "flags": `["SPEC_NODES"]`})
	r.call("DELETE reservation/upgrade", "")
	r.fails("GET reservation/upgrade", "", http.StatusUnprocessableEntity, "9000", "Unable to find reservation upgrade")
	r.fails("DELETE reservation/upgrade", "", http.StatusInternalServerError, "2053", "upgrade")

	r.call("POST new/node/", `{"node_conf": "NodeName=extra1 CPUs=8 RealMemory=1000 Features=new Gres=gpu:a100:4 State=FUTURE"}`)
	r.get("node/extra1").at("nodes.0").expect(facts{"cpus": "8", "real_memory": "1000", "features": `["new"]`, "gres": "gpu:a100:4"})
	r.fails("POST new/node/", `{"node_conf": "NodeName=node1 CPUs=1"}`, http.StatusUnprocessableEntity, "9000", "node1 exists already")
	r.fails("POST new/node/", `{"node_conf": "Include `+p.Work+`/cluster.yaml"}`, http.StatusUnprocessableEntity, "9000", "expected KEY=VALUE")
	r.call("DELETE node/extra1", "")
	r.fails("GET node/extra1", "", http.StatusOK, "0", "Failure to query node extra1")
	if reply, err := p.Client.GetConfig(r.t.Context(), new(rpc.GetConfigRequest)); err != nil || len(reply.GetConfig().GetNodes()) != 1 {
		r.t.Errorf("the document is now %s: %v", reply.GetDocument(), err)
	}
}
