package joboptions

import (
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// The rows are in the order of the commands' help.

func (p *Parser) generalRows() []row {
	o, spec := &p.Options, &p.Options.Spec
	return []row{
		{
			Option: getopt.New("-J --job-name=NAME $JOB_NAME", p.SetName, "the job's name"),
			update: update{"JobName Name", "name"},
		},
		{
			Option: getopt.New("-p --partition=LIST $PARTITION", getopt.List(&spec.Partitions), "run in whichever of these partitions is first"),
			update: update{"Partition", "partitions"},
		},
		{
			Option: getopt.New("-A --account=NAME $ACCOUNT", getopt.Text(&spec.Account), "the account to file the job under"),
			update: update{"Account", "account"},
		},
		{
			Option: getopt.New("-q --qos=NAME $QOS", oneName(&spec.Qos, "quality of service"), "the quality of service to file the job under"),
			update: update{"QOS", "qos"},
		},
		{
			Option: getopt.New("--comment=TEXT", getopt.Text(&spec.Comment), "free text"),
			update: update{"Comment", "comment"},
		},
		{
			Option: getopt.New("--extra=TEXT", getopt.Text(&spec.Extra), "more free text; it never picks nodes"),
			update: update{"Extra", "extra"},
			show:   show{"Extra", func(j view.Job) string { return j.GetSpec().GetExtra() }},
		},
		{Option: getopt.New("-H --hold", getopt.Flag(&o.Hold), "wait for scontrol release")},
		{
			Option: getopt.New("--priority=N", p.setPriority, "0 holds the job; an operator may give a number or TOP in place of the computed priority"),
			update: update{"Priority", "priority"},
		},
		{
			Option: getopt.New("--nice[=N]", getopt.Parsed(&spec.Nice, notation.ParseNice), "lower the priority by N, or by 100"),
			update: update{"Nice", "nice"},
		},
		{
			Option: getopt.New("-d --dependency=LIST", p.SetDependencies,
				"wait for after:ID[+MINUTES], afterany:ID, afterok:ID, afternotok:ID, aftercorr:ID or singleton; a comma is and, ? is or"),
			update: update{"Dependency", "dependencies"},
			srun:   srunVariables{outsideJob: []string{"SLURM_DEPENDENCY"}},
		},
		{Option: getopt.New("--kill-on-invalid-dep=yes|no", p.setKillOnInvalid, "cancel the job if its dependencies can never hold")},
		{
			Option: getopt.New("-D --chdir=DIR", getopt.Bytes(&spec.WorkDir), "the directory to run in"),
			update: update{"WorkDir", "work_dir"},
			srun:   srunVariables{always: []string{"SLURM_WORKING_DIR", "SLURM_REMOTE_CWD"}},
		},
		{
			Option: getopt.New("-i --input=PATTERN $INPUT", getopt.Parsed(&spec.Stdin, ParseStream), "the file to read"),
			update: update{"StdIn", "stdin"},
		},
		{
			Option: getopt.New("-o --output=PATTERN $OUTPUT", getopt.Parsed(&spec.Stdout, ParseStream), "the file to write; by default slurm-%j.out"),
			update: update{"StdOut", "stdout"},
		},
		{
			Option: getopt.New("-e --error=PATTERN $ERROR", getopt.Parsed(&spec.Stderr, ParseStream), "the file for standard error; by default the output"),
			update: update{"StdErr", "stderr"},
		},
		{
			Option: getopt.New("--open-mode=append|truncate $OPEN_MODE", getopt.Parsed(&spec.OpenMode, parseOpenMode), "by default the first attempt truncates and later ones append"),
			srun:   srunVariables{always: []string{"SLURM_OPEN_MODE"}},
		},
		{
			Option: getopt.New("--export=LIST $EXPORT", getopt.Parsed(&o.Export, request.ParseExport), "pass on ALL, NONE or NIL of the environment, and NAME[=VALUE]"),
			srun:   srunVariables{outsideJob: []string{"SLURM_EXPORT_ENV"}, always: []string{"SRUN_EXPORT_ENV"}},
		},
		{
			Option:    getopt.New("--get-user-env[=MODE] $GET_USER_ENV", getopt.Flag(&spec.LoginEnvironment), "start from the login environment on the node"),
			batchOnly: true,
		},
		{Option: getopt.New("--propagate[=LIMITS]", getopt.Parsed(&o.Propagate, request.ParsePropagate), "pass on these resource limits, such as NOFILE, or NONE or ALL; by default all but MEMLOCK")},
		{
			Option: getopt.New("--mail-type=LIST", p.AddMailTypes, "send mail at BEGIN, END, FAIL, REQUEUE, INVALID_DEPEND, ALL of those, TIME_LIMIT, or TIME_LIMIT_50, _80 or _90 percent of it; ARRAY_TASKS for each task"),
			update: update{"MailType", "mail_events"},
		},
		{
			Option: getopt.New("--mail-user=ADDRESS", getopt.Text(&spec.MailUser), "send it here, not to the owner"),
			update: update{"MailUser", "mail_user"},
		},
	}
}

func (p *Parser) resourceRows() []row {
	o, res := &p.Options, &p.Options.Resources
	return []row{
		{
			Option: getopt.New("-N --nodes=MIN[-MAX]", p.SetNodes, "the number of nodes, or a list of those that will do, such as 1,2,8 or 2-8:2"),
			update: update{"NumNodes ReqNodes", "resources.min_nodes resources.max_nodes resources.node_counts"},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.MinNodes, s.MaxNodes = r.MinNodes, r.MaxNodes }},
			srun:   srunVariables{outsideJob: []string{"SLURM_JOB_NUM_NODES"}},
		},
		{
			Option: p.count("-n --ntasks=N --tasks", &res.Tasks, "the number of tasks"),
			update: update{"NumTasks ReqProcs", "resources.tasks"},
			step:   step{inExistingJob | inOwnJob, func(s *peer.StepShape, r *rpc.Resources) { s.Tasks = r.Tasks }},
			srun:   srunVariables{outsideJob: []string{"SLURM_NPROCS", "SLURM_NTASKS"}},
		},
		{
			Option: p.count("--ntasks-per-node=N --tasks-per-node", &res.TasksPerNode, "the tasks on each node"),
			update: update{"TasksPerNode", "resources.tasks_per_node"},
			step:   step{inExistingJob | inOwnJob, func(s *peer.StepShape, r *rpc.Resources) { s.TasksPerNode = r.TasksPerNode }},
			srun:   srunVariables{outsideJob: []string{"SLURM_NTASKS_PER_NODE"}},
		},
		{
			Option: p.count("-c --cpus-per-task=N", &res.CpusPerTask, "the CPUs of each task"),
			update: update{"CPUsPerTask", "resources.cpus_per_task"},
			step:   step{inExistingJob | inOwnJob | takesPart, func(s *peer.StepShape, r *rpc.Resources) { s.CpusPerTask = r.CpusPerTask }},
			srun:   srunVariables{outsideJob: []string{"SLURM_CPUS_PER_TASK"}, always: []string{"SRUN_CPUS_PER_TASK"}},
		},
		{
			Option: p.count("--mincpus=N", &res.MinCpusPerNode, "the fewest CPUs on each node"),
			update: update{"MinCPUsNode", "resources.min_cpus_per_node"},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.MinCpusPerNode = r.MinCpusPerNode }},
		},
		{
			Option: getopt.New("--mem=SIZE $MEM_PER_NODE", p.Memory(request.PerNode), "memory on each node; 0 is all of it"),
			update: update{"MinMemoryNode", "resources.memory_per_node_mb"},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.MemoryPerNodeMb = r.GetMemoryPerNodeMb() }},
		},
		{
			Option: getopt.New("--mem-per-cpu=SIZE $MEM_PER_CPU", p.Memory(request.PerCPU), "memory for each CPU"),
			update: update{"MinMemoryCPU", "resources.memory_per_cpu_mb"},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.MemoryPerCpuMb = r.GetMemoryPerCpuMb() }},
		},
		{
			Option: getopt.New("--mem-per-gpu=SIZE $MEM_PER_GPU", p.Memory(request.PerGPU), "memory for each GPU"),
			show:   show{"MemPerTres", func(j view.Job) string { return j.GPUs(j.Resources().GetMemoryPerGpuMb()) }},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.MemoryPerGpuMb = r.GetMemoryPerGpuMb() }},
		},
		{
			// request.Build merges its GPUs with --gpus-per-node, whose row shows it and passes those on.
			Option: getopt.New("--gres=NAME[:TYPE][:N],... $GRES", p.setGres, "GPUs and other generic resources on each node, such as gpu:2 or scratch:10G; or none"),
			update: update{"Gres", "resources.gpus_per_node resources.gpu_type resources.gres"},
			step:   step{inExistingJob | takesPart, func(s *peer.StepShape, r *rpc.Resources) { s.Gres, s.GpuType = r.Gres, r.GpuType }},
			srun:   srunVariables{always: []string{"SLURM_GRES"}},
		},
		{
			Option: getopt.New("-G --gpus=[TYPE:]N $GPUS", getopt.Parsed(&o.GPUs, notation.ParseGPUs), "GPUs in the whole job"),
			show:   show{"TresPerJob", func(j view.Job) string { return j.GPUs(uint64(j.Resources().GetGpus())) }},
			step:   step{inExistingJob | takesPart, func(s *peer.StepShape, r *rpc.Resources) { s.Gpus = r.Gpus }},
		},
		{
			Option: getopt.New("--gpus-per-node=[TYPE:]N $GPUS_PER_NODE", getopt.Parsed(&o.GPUsPerNode, notation.ParseGPUs), "GPUs on each node"),
			show:   show{"TresPerNode", view.Job.GresPerNode},
			step:   step{inExistingJob | takesPart, func(s *peer.StepShape, r *rpc.Resources) { s.GpusPerNode = r.GpusPerNode }},
		},
		{
			Option: getopt.New("--gpus-per-task=[TYPE:]N $GPUS_PER_TASK", getopt.Parsed(&o.GPUsPerTask, notation.ParseGPUs), "GPUs for each task"),
			show:   show{"TresPerTask", func(j view.Job) string { return j.GPUs(uint64(j.Resources().GetGpusPerTask())) }},
			step:   step{inExistingJob | inOwnJob | takesPart, func(s *peer.StepShape, r *rpc.Resources) { s.GpusPerTask = r.GpusPerTask }},
		},
		{
			Option: p.count("--cpus-per-gpu=N $CPUS_PER_GPU", &res.CpusPerGpu, "CPUs for each GPU"),
			show:   show{"CpusPerTres", func(j view.Job) string { return j.GPUs(uint64(j.Resources().GetCpusPerGpu())) }},
			step:   step{inExistingJob | takesPart, func(s *peer.StepShape, r *rpc.Resources) { s.CpusPerGpu = r.CpusPerGpu }},
		},
		{
			Option: getopt.New("--exclusive[=user|topo] $EXCLUSIVE", p.setExclusive,
				"take whole nodes; with user, keep other users off its nodes; with topo, keep other jobs out of its blocks"),
			step: step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.Exact, s.Exclusive = s.Exact || r.Exclusive, r.Exclusive }},
			show: show{"Exclusive", showExclusive},
		},
		{
			Option: getopt.New("-C --constraint=FEATURES $CONSTRAINT", getopt.Text(&res.Constraint), "features of every node, with &, | and parentheses; [a|b] is the same one on all, and [a*2&b*4] counts nodes"),
			update: update{"Features", "resources.constraint"},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.Constraint = r.Constraint }},
		},
		{
			Option: getopt.New("-w --nodelist=HOSTS", getopt.Parsed(&res.RequiredNodes, p.ParseHosts), "nodes that the job must get, or a path to a file of them"),
			update: update{"ReqNodeList", "resources.required_nodes"},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.RequiredNodes = r.RequiredNodes }},
		},
		{Option: getopt.New("-F --nodefile=FILE", getopt.Parsed(&res.RequiredNodes, p.console.ReadHosts), "a file of nodes that the job must get")},
		{
			Option: getopt.New("-x --exclude=HOSTS", getopt.Parsed(&res.ExcludedNodes, p.ParseHosts), "nodes that the job must not get, or a path to a file of them"),
			update: update{"ExcNodeList", "resources.excluded_nodes"},
			step:   step{inExistingJob, func(s *peer.StepShape, r *rpc.Resources) { s.ExcludedNodes = r.ExcludedNodes }},
		},
		{
			Option: getopt.New("-L --licenses=NAME[:N],...", refusedAs(rpc.Problem_PROBLEM_INVALID_LICENSE, getopt.Parsed(&res.Licenses, notation.ParseLicenses)), "licences to hold"),
			update: update{"Licenses", "resources.licenses"},
		},
		{
			Option: getopt.New("--switches=N[@TIME] $REQ_SWITCH", p.setSwitches, "the most leaf switches, and how long to wait for so few"),
			update: update{"Switches", "resources.max_switches resources.switch_wait"},
		},
		{
			Option: p.count("--segment=N $SEGMENT_SIZE", &res.SegmentNodes, "take nodes in groups of N, each within one block"),
			update: update{"SegmentSize", "resources.segment_nodes"},
			show: show{"SegmentSize", func(j view.Job) string {
				return map[bool]string{true: fmt.Sprint(j.Resources().GetSegmentNodes())}[j.Resources().GetSegmentNodes() > 0]
			}},
			srun: srunVariables{outsideJob: []string{"SRUN_SEGMENT_SIZE"}},
		},
		{
			Option: getopt.New("--reservation=NAME $RESERVATION", oneName(&res.Reservation, "reservation"), "run in this advance reservation"),
			update: update{"ReservationName", "resources.reservation"},
		},
	}
}

func (p *Parser) timeRows() []row {
	o, spec, res := &p.Options, &p.Options.Spec, &p.Options.Resources
	return []row{
		{
			Option: getopt.New("-t --time=TIME $TIMELIMIT", getopt.Parsed(&res.TimeLimit, ParseLimit), "the time limit: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S"),
			update: update{"TimeLimit", "resources.time_limit"},
		},
		{
			Option: getopt.New("--time-min=TIME", getopt.Parsed(&res.MinTime, ParseLimit), "the limit may be lowered this far to start sooner"),
			update: update{"TimeMin", "resources.min_time"},
		},
		{
			Option: getopt.New("-b --begin=WHEN", getopt.Parsed(&o.Begin, notation.ParseMoment), "start no sooner than 16:00, noon tomorrow, now+2hours, 2030-01-02T03:04..."),
			update: update{"StartTime EligibleTime", "begin_time"},
		},
		{
			Option: getopt.New("--deadline=WHEN", getopt.Parsed(&o.Deadline, notation.ParseMoment), "give up once the job cannot end by then"),
			update: update{"Deadline", "resources.deadline"},
		},
		{Option: getopt.New("--signal=[B|R|BR:]SIGNAL[@SECONDS] $SIGNAL", p.setWarning,
			"signal the steps, or with B the script, 60 or so many seconds before the limit; with R, borrow from reservations that have such a MaxStartDelay")},
		{
			Option: getopt.New("--requeue[=expedite] $REQUEUE", p.setRequeue,
				"let the job run again after a failure; the default unless the site's job_requeue is false. expedite is --auto-resume"),
			batchOnly: true,
		},
		{
			Option:    getopt.New("--no-requeue $NO_REQUEUE", p.setNoRequeue, "never run the job a second time"),
			batchOnly: true,
		},
		{
			Option: getopt.New("--max-requeue=N|CAUSE:N,... $MAX_REQUEUE", getopt.Parsed(&spec.RequeueLimits, notation.ParseRequeueLimits),
				"lower the limit on requeues for every cause, or for "+strings.Join(notation.RequeueCauses[:], ", ")),
			batchOnly: true,
			update:    update{"MaxRequeue", "requeue_limits"},
		},
	}
}
