//go:build rest

package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/slurmschema"
)

func jobIDOf(answer value) uint64 { return uint64(answer.at("job_id").raw.(float64)) }

func TestRESTSubmission(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, Sockets: 2, CoresPerSocket: 2, MemoryMB: 4096, GPUs: 2, Config: portalDocument})
	r := startREST(t, c)
	for name, test := range map[string]func(*restClient, *harness.Cluster){
		"as sbatch": fieldsMeanWhatOptionsDo, "every field": everyFieldIsKnown, "nothing of the server": aJobGetsNothingOfTheServer,
		"signals": signalsReachTheScript, "repeats": aKeyMakesARepeatHarmless, "false": falseChangesAJob,
	} {
		t.Run(name, func(t *testing.T) { test(r.in(t, latest), c) })
	}
}

func fieldsMeanWhatOptionsDo(r *restClient, c *harness.Cluster) {
	for fields, options := range map[string]string{
		`"tasks": 3, "memory_per_cpu": 100, "time_limit": 60, "time_minimum": {"set": true, "number": 5}, "nice": 7`: "-n3 --mem-per-cpu=100 -t60 --time-min=5 --nice=7",
		`"nodes": "1-2", "tasks_per_node": "2", "cpus_per_task": 2, "memory_per_node": {"number": 0}`:                "-N1-2 --ntasks-per-node=2 -c2 --mem=0",
		`"minimum_nodes": 2, "maximum_nodes": 2, "minimum_cpus": 6, "distribution": "cyclic"`:                        "-N2-2 -n6 -m cyclic",
		`"nodes": "2", "tasks_per_node": 2, "minimum_cpus": 4, "flags": ["EXPEDITED_REQUEUE"]`:                       "-N2 --ntasks-per-node=2 --requeue=expedite",
		`"nodes": "2", "minimum_cpus": 2, "contiguous": true, "overcommit": true, "extra": "e"`:                      "-N2 --contiguous -O --extra=e",
		`"tres_per_node": "gres/gpu:h100:1", "cpus_per_tres": "gres/gpu:2", "memory_per_tres": "gres/gpu=300"`:       "--gres=gpu:h100:1 --cpus-per-gpu=2 --mem-per-gpu=300",
		`"tres_per_job": "gres/gpu=2", "ntasks_per_tres": 2, "flags": ["GRES_BINDING_ENFORCED"]`:                     "-G2 --ntasks-per-gpu=2 --gres-flags=enforce-binding",
		`"tres_per_task": "gres/gpu:1", "tasks": 2, "licenses": "matlab:2", "partition": "secret"`:                   "--gpus-per-task=1 -n2 -L matlab:2 -p secret",
		`"tres_per_socket": "gres:gpu:1", "sockets_per_node": 2, "threads_per_core": 1, "tasks_per_core": 1`:         "--gpus-per-socket=1 --sockets-per-node=2 --threads-per-core=1 --ntasks-per-core=1",
		`"required_nodes": ["node1"], "excluded_nodes": "node2", "shared": ["none"], "prefer": "fast"`:               "-w node1 -x node2 --exclusive --prefer=fast",
		`"array": "1-9:2%2", "standard_output": "o%a", "standard_error": "e", "open_mode": ["APPEND"]`:               "-a 1-9:2%2 -o o%a -e e --open-mode=append",
		`"mail_type": ["END", "TIME=100%"], "mail_user": "a@b.c", "requeue": false, "kill_on_node_fail": false`:      "--mail-type=END,TIME_LIMIT --mail-user=a@b.c --no-requeue -k",
		`"kill_warning_signal": "USR1", "kill_warning_delay": 90, "kill_warning_flags": ["BATCH_JOB"]`:               "--signal=B:USR1@90",
		`"begin_time": "2099-01-02T03:04", "deadline": 4200000000, "required_switches": 1, "wait_for_switch": 90`:    "-b 2099-01-02T03:04 --deadline=uts4200000000 --switches=1@1:30",
		`"dependency": "singleton", "flags": "KILL_INVALID_DEPENDENCY", "clusters": "lab", "comment": "é"`:           "-d singleton --kill-on-invalid-dep=yes --comment=é",
		`"tasks": 4294967294, "cpus_per_task": 65534, "time_limit": {"set": false, "number": 0}, "qos": null`:        "",
	} {
		posted := c.Job(jobIDOf(r.call("POST job/submit", submission(c.Work, "true", `, "name": "x", "hold": true, `+fields))))
		typed := c.Job(c.Submit(append(strings.Fields(options), "-H", "-Jx", "--wrap=true")...))
		origin := protocmp.IgnoreFields(new(rpc.JobSpec), "submit_line", "submit_host", "umask", "resource_limits")
		if diff := cmp.Diff(typed.GetSpec(), posted.GetSpec(), protocmp.Transform(), origin); diff != "" || typed.GetReason() != posted.GetReason() {
			r.t.Errorf("%s is not %s (-sbatch +REST):\n%s", fields, options, diff)
		}
	}
}

// example returns a value of a schema, which is either its zero or something else.
func example(schema *openapi3.Schema, zero bool) any {
	switch {
	case schema.Type.Is("object"):
		members := map[string]any{}
		for key, property := range schema.Properties {
			members[key] = example(property.Value, zero || key == "infinite")
		}
		return members
	case schema.Type.Is("array") && zero:
		return []any{}
	case schema.Type.Is("array"):
		return []any{example(schema.Items.Value, false)}
	case schema.Type.Is("boolean"):
		return !zero
	case schema.Type.Is("integer"):
		return map[bool]int{false: 2}[zero]
	case len(schema.Enum) > 0:
		return schema.Enum[0]
	}
	return map[bool]string{false: "2"}[zero]
}

// everyFieldIsKnown gives each field of Slurm's description a value. The job must differ from a plain one, or the answer must say why not.
func everyFieldIsKnown(r *restClient, c *harness.Cluster) {
	post := func(fields map[string]any) (int, value) {
		job := map[string]any{"script": "#!/bin/sh\n", "current_working_directory": "/", "environment": []string{"A=b"}, "begin_time": 4000000000}
		for key, given := range fields {
			if job[key] == nil || len(fields) == 1 {
				job[key] = given
			}
		}
		body, err := json.Marshal(map[string]any{"job": job})
		if err != nil {
			r.t.Fatal(err)
		}
		return r.try("POST job/submit", string(body))
	}
	describe := func(answer value) string {
		job := c.Job(jobIDOf(answer))
		script, err := c.Client.GetJobScript(r.t.Context(), &rpc.GetJobScriptRequest{Job: &rpc.JobRef{Id: job.GetId()}})
		return fmt.Sprint(job.GetSpec(), job.GetArray(), job.GetReason(), script, err)
	}
	_, answer := post(nil)
	plain, zeros := describe(answer), map[string]any{}
	for key, property := range slurmschema.Named(r.t, latest, "job_desc_msg").Properties {
		zeros[key] = example(property.Value, true)
		status, answer := post(map[string]any{key: example(property.Value, false)})
		said := answer.at("errors").each("description") + answer.at("warnings").each("description")
		switch {
		case strings.Contains(said, "unknown field"):
			r.t.Errorf("%s: %s", key, said)
		case key == "kill_on_node_fail" || key == "profile" || key == "flags": // The example is the default, or is about dependencies.
		case status == http.StatusOK && !strings.Contains(said, key) && describe(answer) == plain:
			r.t.Errorf("%s is ignored in silence", key)
		}
	}
	if status, answer := post(zeros); status != http.StatusOK || answer.at("warnings").String() != "[]" {
		r.t.Errorf("a description of zeros has the status %d: %s %s", status, answer.at("errors"), answer.at("warnings"))
	}
}

func aJobGetsNothingOfTheServer(r *restClient, c *harness.Cluster) {
	url, err := c.Background("/bin/sh", "-c", "umask 077; ulimit -S -t 777; LEAK=1 SBATCH_PARTITION=secret SLURM_HOSTFILE=/none exec quorate rest --listen localhost:0").ReadString('\n')
	if err != nil {
		r.t.Fatal(err)
	}
	r.url = strings.TrimSpace(url)
	const script = `echo ${LEAK-none} $SLURM_JOB_PARTITION $(umask) $(ulimit -t) $(ulimit -n) $SLURM_SUBMIT_DIR $2`
	id := jobIDOf(r.call("POST job/submit", submission(c.Work, script, `, "standard_output": "origin", "argv": ["job.sh", "a", "b,c"], "rlimits": {"nofile": 99}`)))
	c.AwaitState(id, "COMPLETED")
	harness.ExpectText(r.t, c.ReadFile("origin"), "none batch 0022 unlimited 99 "+c.Work+" b,c")
	stepped := strings.Replace(submission(c.Work, "srun printenv SLURM_NTASKS", `, "tasks": 2, "standard_output": "steps"`), "PATH=", "PATH="+c.Dir+"/bin:", 1)
	c.AwaitState(jobIDOf(r.call("POST job/submit", stepped)), "COMPLETED")
	harness.ExpectText(r.t, c.ReadFile("steps"), "2\n2")
	hosts := c.WriteFile("hosts", "node1\n")
	r.fails("POST job/submit", submission(c.Work, "true", `, "required_nodes": ["`+hosts+`"]`), http.StatusUnprocessableEntity, "9000", "job.required_nodes: a file cannot be named")
	r.fails(fmt.Sprint("POST job/", c.Submit("-H", "--wrap=true")), `{"excluded_nodes": ["`+hosts+`"]}`, http.StatusUnprocessableEntity, "9000", "a file cannot be named")
}

func signalsReachTheScript(r *restClient, c *harness.Cluster) {
	id := jobIDOf(r.call("POST job/submit", submission(c.Work, "trap 'exit 9' USR1; "+harness.Gate("trap"), "")))
	c.AwaitGate("trap")
	r.call(fmt.Sprintf("DELETE job/%d?signal=SIGUSR1&flags=BATCH_JOB", id), "")
	c.AwaitState(id, "FAILED")
	r.get(fmt.Sprint("job/", id)).expect(facts{"jobs.0.exit_code.return_code": "*9"})
}

func falseChangesAJob(r *restClient, c *harness.Cluster) {
	path := fmt.Sprint("job/", c.Submit("-H", "--contiguous", "--wrap=true"))
	r.call("POST "+path, `{"contiguous": false, "requeue": false}`)
	r.get(path).expect(facts{"jobs.0.contiguous": "false", "jobs.0.requeue": "false"})
}

func aKeyMakesARepeatHarmless(r *restClient, c *harness.Cluster) {
	r, body := r.with("Idempotency-Key", "order-17"), submission(c.Work, "true", `, "hold": true`)
	if first, second := jobIDOf(r.call("POST job/submit", body)), jobIDOf(r.call("POST job/submit", body)); first != second {
		r.t.Errorf("one key has made the jobs %d and %d", first, second)
	}
	r.fails("POST job/submit", submission(c.Work, "false", ""), http.StatusInternalServerError, "22", "request")
}
