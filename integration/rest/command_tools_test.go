//go:build rest

package rest

import (
	"testing"
)

// testTools runs the command lines of the tools that parse --json, and checks what each of them reads.
func (s *site) testTools(t *testing.T) {
	const allOfHistory = "sacct --json -S1970-01-01-00:00:01"

	t.Run("TorchX", func(t *testing.T) {
		s.print(t, "jobs", "squeue --json -j "+s.training).at("0").expect(facts{
			"job_id": s.training, "name": "trainer-0", "job_state.0": "RUNNING", "command": s.Work + "/train.sh fast",
			"current_working_directory": s.Work, "het_job_id": "*0", "job_resources.nodes.allocation.1.name": "node2",
			"job_resources.nodes.allocation.1.cpus.used": "2", "job_resources.nodes.allocation.1.memory.allocated": "1024",
		})
		s.print(t, "jobs", "squeue --json").where("job_id", s.held).expect(facts{"job_state.0": "PENDING", "job_resources": "null"})
		// It turns to sacct when squeue fails.
		s.Try("squeue", "--json", "-j", "999").Refused(t, "Invalid job id specified")
		s.print(t, "jobs", allOfHistory).where("job_id", s.failed).expect(facts{"name": "fails", "state.current.0": "FAILED"})
	})
	t.Run("NeMo Run", func(t *testing.T) {
		s.print(t, "jobs", allOfHistory).where("job_id", s.training).expect(facts{"state.current.0": "RUNNING"})
		s.print(t, "jobs", "scontrol show job "+s.training+" --json").expect(facts{"0.current_working_directory": s.Work})
	})
	t.Run("soperator", func(t *testing.T) {
		s.print(t, "nodes", "scontrol show node node3 --json").at("0").expect(facts{
			"name": "node3", "instance_id": "", "state": `["IDLE","DRAIN"]`, "reason": "bad fan", "comment": "", "real_memory": "8192",
		})
		s.print(t, "jobs", "scontrol show job "+s.training+" --json").expect(facts{"0.job_resources.nodes.allocation.0.memory.allocated": "1024"})
		if got := s.print(t, "jobs", "scontrol listjobs node1 --json").each("job_id"); got != s.training+" "+s.requeued {
			t.Errorf("node1 has the jobs %s", got)
		}
	})
	t.Run("Cluster Toolkit", func(t *testing.T) {
		s.print(t, "nodes", "scontrol show node node1 --json").expect(facts{"0.name": "node1", "0.state.0": "MIXED"})
		s.print(t, "reservations", "scontrol show reservation --json").expect(facts{"0.name": "course", "0.node_list": "node4", "0.start_time.set": "true"})
		s.print(t, "jobs", "squeue --json").where("job_id", s.waiting).expect(facts{"job_state": `["PENDING"]`, "partition": "gpu"})
	})
	t.Run("cyclecloud-slurm", func(t *testing.T) {
		s.print(t, "jobs", "squeue --json").where("job_id", s.training).expect(facts{
			"partition": "gpu", "nodes": "node[1-2]", "cpus": "*4", "user_name": s.me.Username, "account": "physics", "start_time.set": "true",
		})
	})
	t.Run("Jobbergate", func(t *testing.T) {
		s.print(t, "jobs", "scontrol show job "+s.failed+" --json").expect(facts{"0.job_state": `["FAILED"]`, "0.state_reason": "NonZeroExitCode"})
		s.Try("scontrol", "show", "job", "999", "--json").Refused(t, "Invalid job id specified")
	})
	t.Run("VCell", func(t *testing.T) {
		jobs := s.print(t, "jobs", "sacct --json -j "+s.failed)
		if len(jobs.items()) != 1 || jobs.at("0.steps").each("step.name") != "batch first" {
			t.Errorf("the steps are not within their job: %s", jobs)
		}
		s.print(t, "jobs", "scontrol --json show job "+s.failed).expect(facts{"0.exit_code.return_code": "*3"})
	})
	t.Run("jobperf", func(t *testing.T) {
		nodes := s.print(t, "jobs", "squeue --json -j "+s.training).at("0.job_resources.nodes.allocation")
		if got := nodes.each("name") + ", " + nodes.each("cpus.count") + ", " + nodes.each("memory.allocated"); got != "node1 node2, 2 2, 1024 1024" {
			t.Errorf("the allocation is %s", got)
		}
	})
	// These two expect the shapes from before 23.02: states as text, and plain numbers. They get what Slurm 25.11 gives them.
	t.Run("SlurmCommander", func(t *testing.T) {
		s.print(t, "jobs", "squeue -a --json").where("job_id", s.training).expect(facts{"job_state": `["RUNNING"]`, "cpus": "*4", "name": "trainer-0"})
	})
	t.Run("rivosinc's exporter", func(t *testing.T) {
		s.print(t, "jobs", "squeue --json").where("job_id", s.training).expect(facts{"job_state": `["RUNNING"]`, "job_resources.cpus": "4"})
		s.print(t, "sinfo", "sinfo --json").expect(facts{"0.node.state": `["MIXED"]`})
		s.print(t, "licenses", "scontrol show lic --json").expect(facts{"0.LicenseName": "sim", "0.Used": "3"})
		s.print(t, "statistics", "sdiag --json").expect(facts{"agent_queue_size": "0", "jobs_running": "3"})
	})
}
