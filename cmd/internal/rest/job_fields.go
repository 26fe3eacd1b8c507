package rest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc/limits"
)

// jobFields returns the fields of a job's description. Their settings are options of sbatch, which decides whether each is
// honoured, ignored or refused. In an update, empty text clears some of them.
func jobFields(updates bool) []field {
	return slices.Concat(generalJobFields(updates), resourceJobFields(updates), timeJobFields(), refusedJobFields())
}

func generalJobFields(updates bool) []field {
	return []field{
		{key: "script"},
		{key: "argv", kind: texts},
		{key: "environment", kind: texts},
		{key: "rlimits", kind: object, name: "ResourceLimits", members: limitFields()},
		{key: "job_id", kind: integer},
		{key: "current_working_directory", set: to("chdir")},
		{key: "name", set: to("job-name")},
		{key: "partition", set: to("partition")},
		{key: "account", set: to("account")},
		{key: "qos", set: to("qos")},
		{key: "clusters", set: to("clusters")},
		{key: "comment", set: to("comment"), takesZero: updates},
		{key: "extra", set: to("extra"), takesZero: updates},
		{key: "array", set: to("array")},
		{key: "dependency", set: to("dependency"), takesZero: updates},
		{key: "hold", kind: boolean, takesZero: true},
		{key: "priority", kind: number, set: setPriority, takesZero: true},
		{key: "nice", kind: integer, set: to("nice"), takesZero: updates},
		{key: "standard_input", set: to("input")},
		{key: "standard_output", set: to("output")},
		{key: "standard_error", set: to("error")},
		{key: "open_mode", kind: list, set: flags(map[string]string{"APPEND": "open-mode=append", "TRUNCATE": "open-mode=truncate"})},
		{key: "mail_user", set: to("mail-user")},
		{key: "mail_type", kind: list, set: setMailTypes},
		{key: "user_id", set: onlyCaller},
		{key: "group_id", set: onlyCallersGroup},
		{key: "kill_on_node_fail", kind: boolean, set: setKillOnNodeFail, takesZero: true},
		{key: "flags", kind: list, set: flags(map[string]string{
			"KILL_INVALID_DEPENDENCY": "kill-on-invalid-dep=yes", "NO_KILL_INVALID_DEPENDENCY": "kill-on-invalid-dep=no",
			"GRES_BINDING_ENFORCED": "gres-flags=enforce-binding", "GRES_BINDING_DISABLED": "gres-flags=disable-binding",
			"SPREAD_JOB": "spread-job", "PREFER_MINIMUM_NODE_COUNT": "use-min-nodes",
			"SPREAD_SEGMENTS": "spread-segments", "CONSOLIDATE_SEGMENTS": "consolidate-segments", "EXPEDITED_REQUEUE": "requeue=expedite",
			// These only say which other fields are given.
			"EXACT_TASK_COUNT_REQUESTED": "", "EXACT_CPU_COUNT_REQUESTED": "", "EXACT_MEMORY_REQUESTED": "", "DEPENDENT": "",
			"USING_DEFAULT_ACCOUNT": "", "USING_DEFAULT_PARTITION": "", "USING_DEFAULT_QOS": "", "USING_DEFAULT_WCKEY": "",
		})},
		{key: "requeue", kind: boolean, set: setRequeue, takesZero: true}, // after flags, so that false overrules EXPEDITED_REQUEUE
	}
}

func resourceJobFields(updates bool) []field {
	return []field{
		{key: "nodes", set: to("nodes")},
		{key: "minimum_nodes", kind: integer, set: setNodeRange},
		{key: "maximum_nodes", kind: integer, set: setNodeRange},
		{key: "tasks", kind: integer, set: to("ntasks")},
		{key: "tasks_per_node", kind: integer, set: to("ntasks-per-node"), bits16: true},
		{key: "tasks_per_socket", kind: integer, set: to("ntasks-per-socket"), bits16: true},
		{key: "tasks_per_core", kind: integer, set: to("ntasks-per-core"), bits16: true},
		{key: "ntasks_per_tres", kind: integer, set: to("ntasks-per-gpu"), bits16: true},
		{key: "cpus_per_task", kind: integer, set: to("cpus-per-task"), bits16: true},
		{key: "minimum_cpus", kind: integer, set: setMinimumCPUs},
		{key: "minimum_cpus_per_node", kind: integer, set: to("mincpus"), bits16: true},
		{key: "sockets_per_node", kind: integer, set: to("sockets-per-node"), bits16: true},
		{key: "threads_per_core", kind: integer, set: to("threads-per-core"), bits16: true},
		{key: "core_specification", kind: integer, set: to("core-spec"), bits16: true},
		{key: "memory_per_node", kind: number, set: setMemoryPerNode, takesZero: true},
		{key: "memory_per_cpu", kind: number, set: to("mem-per-cpu")},
		{key: "temporary_disk_per_node", kind: integer, set: to("tmp")},
		{key: "tres_per_node", set: setTresPerNode},
		{key: "tres_per_job", set: forGPUs("gpus")},
		{key: "tres_per_socket", set: forGPUs("gpus-per-socket")},
		{key: "tres_per_task", set: to("tres-per-task")},
		{key: "cpus_per_tres", set: forGPUs("cpus-per-gpu")},
		{key: "memory_per_tres", set: forGPUs("mem-per-gpu")},
		{key: "tres_bind", set: to("tres-bind")},
		{key: "licenses", set: to("licenses"), takesZero: updates},
		{key: "reservation", set: to("reservation"), takesZero: updates},
		{key: "constraints", set: to("constraint"), takesZero: updates},
		{key: "prefer", set: to("prefer"), takesZero: updates},
		{key: "batch_features", set: to("batch")},
		{key: "required_nodes", kind: list, set: to("nodelist")},
		{key: "excluded_nodes", kind: list, set: to("exclude")},
		{key: "contiguous", kind: boolean, set: switches("contiguous"), takesZero: updates},
		{key: "overcommit", kind: boolean, set: switches("overcommit")},
		{key: "shared", kind: list, set: flags(map[string]string{
			"NONE": "exclusive", "USER": "exclusive=user", "TOPO": "exclusive=topo", "OVERSUBSCRIBE": "oversubscribe",
		})},
		{key: "distribution", set: setDistribution},
		{key: "distribution_plane_size", kind: number, set: setDistribution, bits16: true},
		{key: "memory_binding_type", kind: list, set: setMemoryBinding},
		{key: "memory_binding", set: setMemoryBinding},
		{key: "required_switches", kind: number, set: setSwitches},
		{key: "wait_for_switch", kind: integer, set: setSwitches},
		{key: "segment_size", kind: number, set: to("segment"), bits16: true},
	}
}

func timeJobFields() []field {
	return []field{
		{key: "time_limit", kind: number, set: to("time"), takesZero: true},
		{key: "time_minimum", kind: number, set: to("time-min")},
		{key: "begin_time", kind: moment, set: to("begin")},
		{key: "deadline", kind: unixTime, set: to("deadline")},
		{key: "kill_warning_signal", set: setWarning},
		{key: "kill_warning_delay", kind: number, set: setWarning, bits16: true},
		{key: "kill_warning_flags", kind: list, set: setWarning},
	}
}

// refusedJobFields are those that Quorate has nothing for. Where sbatch has an option, that gives the reason.
func refusedJobFields() []field {
	forSteps, forAllocations := refuse("give srun --cpu-bind in the script"), refuse("it is for salloc and srun, and this is a batch job")
	noBoards := func(_ *form, v value) error {
		if v.count > 1 {
			return notSupported.because("it is not supported: every node counts as one board")
		}
		return nil
	}
	return []field{
		{key: "account_gather_frequency", set: to("acctg-freq")},
		{key: "burst_buffer", set: to("bb")},
		{key: "cluster_constraint", set: to("cluster-constraint")},
		{key: "container", set: to("container")},
		{key: "cpu_frequency", set: to("cpu-freq")},
		{key: "tres_freq", set: to("gpu-freq")},
		{key: "delay_boot", kind: integer, set: to("delay-boot")},
		{key: "mcs_label", set: to("mcs-label")},
		{key: "network", set: to("network")},
		{key: "oom_kill_step", kind: integer, set: to("oom-kill-step"), bits16: true},
		{key: "profile", kind: list, set: setProfile},
		{key: "reboot", kind: boolean, set: switches("reboot")},
		{key: "reserve_ports", kind: integer, set: to("resv-ports"), bits16: true},
		{key: "thread_specification", kind: integer, set: to("thread-spec"), bits16: true},
		{key: "wait_all_nodes", kind: boolean, set: func(f *form, _ value) error { return to("wait-all-nodes")(f, value{text: "1"}) }},
		{key: "wckey", set: to("wckey")},

		{key: "admin_comment", set: refuse("use comment or extra")},
		{key: "allocation_node_list", set: forAllocations},
		{key: "allocation_node_port", kind: integer, set: forAllocations, bits16: true},
		{key: "immediate", kind: boolean, set: forAllocations},
		{key: "x11", kind: list, set: forAllocations},
		{key: "x11_magic_cookie", set: forAllocations},
		{key: "x11_target_host", set: forAllocations},
		{key: "x11_target_port", kind: integer, set: forAllocations, bits16: true},
		{key: "container_id", set: refuse("OCI bundles are not run; give srun --container-image in the script")},
		{key: "cpu_binding", set: forSteps},
		{key: "cpu_binding_flags", kind: list, set: forSteps},
		{key: "crontab", kind: anything, set: refuse("use scrontab")},
		{key: "end_time", kind: unixTime, set: refuse("use time_limit or deadline")},
		{key: "hetjob_group", kind: integer, set: refuse("there are no heterogeneous jobs")},
		{key: "maximum_cpus", kind: integer, set: refuse("a job gets the CPUs that its tasks need")},
		{key: "minimum_boards_per_node", kind: integer, set: noBoards, bits16: true},
		{key: "minimum_sockets_per_board", kind: integer, set: refuse("use sockets_per_node"), bits16: true},
		{key: "tasks_per_board", kind: integer, set: refuse("use tasks_per_node"), bits16: true},
		{key: "power_flags", kind: list, set: refuse("power is the site's to set")},
		{key: "selinux_context", set: refuse("jobs get no SELinux context")},
		{key: "site_factor", kind: integer, set: refuse("use nice or priority")},
		{key: "spank_environment", kind: texts, set: refuse("there are no SPANK plugins")},
		{key: "step_id", kind: anything, set: refuse("the cluster picks the ids, and a step cannot be changed here")},
	}
}

func limitFields() []field {
	fields := make([]field, len(limits.Resources))
	for i, name := range limits.Resources {
		fields[i] = field{key: strings.ToLower(name), kind: number, takesZero: true}
	}
	return fields
}

func onlyCallersGroup(f *form, v value) error {
	group := f.call.caller.GetUser().GetGroup()
	if v.text != group.GetName() && v.text != fmt.Sprint(group.GetGid()) {
		return notSupported.because("%.80q is not the token's group, and a job runs in the group that submits it", v.text)
	}
	return nil
}

// setPriority takes an infinite priority for the computed one, as Slurm does.
func setPriority(f *form, v value) error {
	if !v.infinite {
		f.add("priority", v.text)
	}
	return nil
}

func setRequeue(f *form, v value) error {
	if v.text == "true" {
		f.add("requeue", "")
	} else {
		f.add("no-requeue", "")
	}
	return nil
}

func setKillOnNodeFail(f *form, v value) error {
	if v.text == "true" {
		f.add("no-kill", "off")
	} else {
		f.add("no-kill", "on")
	}
	return nil
}

func setMailTypes(f *form, v value) error {
	names := strings.NewReplacer("TIME=100%", "TIME_LIMIT", "TIME=", "TIME_LIMIT_", "%", "", "INVALID_DEPENDENCY", "INVALID_DEPEND")
	f.add("mail-type", names.Replace(strings.ToUpper(v.text)))
	return nil
}

func setProfile(f *form, v value) error {
	if !strings.EqualFold(v.text, "NOT_SET") && !strings.EqualFold(v.text, "NONE") {
		f.add("profile", v.text)
	}
	return nil
}

func setNodeRange(f *form, _ value) error {
	if _, given := f.values["nodes"]; given {
		return errors.New("it cannot go with nodes")
	}
	span := cmp.Or(f.values["minimum_nodes"].text, "1")
	if most, given := f.values["maximum_nodes"]; given {
		span += "-" + most.text
	}
	f.add("nodes", span)
	return nil
}

// setMinimumCPUs asks for as many tasks as have so many CPUs, unless other fields say how many tasks there are.
func setMinimumCPUs(f *form, v value) error {
	count := func(key string) int64 { return min(max(f.values[key].count, 1), limits.Count) }
	perTask, nodes := count("cpus_per_task"), count("minimum_nodes")
	if given, isSet := f.values["nodes"]; isSet {
		counts, _ := notation.ParseNodeCounts(given.text) // The option itself reports a bad value.
		nodes = max(int64(counts.Min), 1)
	}
	tasks := count("tasks_per_node") * nodes
	if f.values["tasks"].count > 0 {
		tasks = count("tasks")
	}
	_, overcommits := f.values["overcommit"]
	needed := (v.count-1)/perTask + 1
	switch {
	case overcommits && needed > nodes:
		return notSupported.because("it is %d, but with overcommit the job has only %d CPUs; raise cpus_per_task", v.count, nodes*perTask)
	case needed <= tasks:
	case f.values["tasks"].count > 0 || f.values["tasks_per_node"].count > 0:
		return notSupported.because("it is %d, but the tasks have only %d CPUs; raise cpus_per_task", v.count, tasks*perTask)
	default:
		f.add("ntasks", fmt.Sprint(needed))
	}
	return nil
}

// setMemoryPerNode passes over a zero beside memory_per_cpu. By itself, zero means all of a node's memory.
func setMemoryPerNode(f *form, v value) error {
	if _, perCPU := f.values["memory_per_cpu"]; !perCPU || v.text != "0" {
		f.add("mem", v.text)
	}
	return nil
}

func setTresPerNode(f *form, v value) error {
	f.add("gres", strings.ReplaceAll(v.text, "=", ":"))
	return nil
}

// forGPUs returns the setter of a field such as gres/gpu:a100:2, whose option takes what follows gpu.
func forGPUs(option string) setter {
	return func(f *form, v value) error {
		name, amount, _ := strings.Cut(strings.NewReplacer("gres/", "", "gres:", "", "=", ":").Replace(v.text), ":")
		if name != "gpu" {
			return notSupported.because("%.40q is not supported: it takes only GPUs, as in gres/gpu:2; ask for anything else in tres_per_node or licenses", v.text)
		}
		f.add(option, cmp.Or(amount, "1"))
		return nil
	}
}

func setDistribution(f *form, _ value) error {
	method := f.values["distribution"].text
	if size, given := f.values["distribution_plane_size"]; given {
		if method != "" && !strings.EqualFold(method, "plane") {
			return errors.New("distribution_plane_size goes only with the distribution plane")
		}
		method = "plane=" + size.text
	}
	f.add("distribution", method)
	return nil
}

func setMemoryBinding(f *form, _ value) error {
	var terms []string
	listed := f.values["memory_binding"].text
	for _, flag := range f.values["memory_binding_type"].items {
		term := strings.ToLower(flag)
		if term == "map" || term == "mask" {
			term, listed = term+"_mem:"+listed, ""
		}
		terms = append(terms, term)
	}
	if listed != "" {
		return errors.New("memory_binding needs the memory_binding_type MAP or MASK")
	}
	f.add("mem-bind", strings.Join(terms, ","))
	return nil
}

func setSwitches(f *form, _ value) error {
	most, given := f.values["required_switches"]
	if !given {
		return errors.New("it needs required_switches")
	}
	if wait, waits := f.values["wait_for_switch"]; waits {
		most.text += "@" + clock(wait.count)
	}
	f.add("switches", most.text)
	return nil
}

func setWarning(f *form, _ value) error {
	signal := f.values["kill_warning_signal"].text
	if signal == "" {
		return errors.New("it needs kill_warning_signal")
	}
	if delay, given := f.values["kill_warning_delay"]; given {
		signal += "@" + delay.text
	}
	var letters string
	for _, flag := range f.values["kill_warning_flags"].items {
		letter, known := map[string]string{"BATCH_JOB": "B", "RESERVATION_JOB": "R"}[strings.ToUpper(flag)]
		if !known {
			return notSupported.because("%.40q is not supported in kill_warning_flags: the values are BATCH_JOB, RESERVATION_JOB", flag)
		}
		letters += letter
	}
	f.add("signal", strings.TrimPrefix(letters+":"+signal, ":"))
	return nil
}
