package request

import (
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
)

// Options returns the rows that fill in the request. Their variables begin with the prefix, as in
// SBATCH.
func (r *Request) Options(prefix string) getopt.Table {
	var table getopt.Table
	for _, rows := range []getopt.Table{r.jobOptions(), r.resourceOptions(), r.timeOptions(), r.otherOptions()} {
		table = append(table, rows...)
	}
	for _, option := range table {
		for i, name := range option.Variables {
			option.Variables[i] = prefix + "_" + name
		}
	}
	return table
}

func (r *Request) jobOptions() getopt.Table {
	spec := &r.spec
	return getopt.Table{
		getopt.New("-J --job-name=NAME $JOB_NAME", r.setName, "the job's name"),
		getopt.New("-p --partition=LIST $PARTITION", getopt.List(&spec.Partitions), "run in whichever of these partitions is first"),
		getopt.New("-A --account=NAME $ACCOUNT", getopt.Text(&spec.Account), "the account to file the job under"),
		getopt.New("-q --qos=NAME $QOS", getopt.Text(&spec.Qos), "the quality of service to file the job under"),
		getopt.New("--comment=TEXT", getopt.Text(&spec.Comment), "free text"),
		getopt.New("-H --hold", getopt.Flag(&r.Hold), "wait for scontrol release"),
		getopt.New("--priority=N", r.setPriority, "0 holds the job; any other value is ignored, since priorities are computed"),
		getopt.New("--nice[=N]", getopt.Parsed(&spec.Nice, parseNice), "lower the priority by N, or by 100"),
		getopt.New("-d --dependency=LIST", refusedAs(rpc.Problem_PROBLEM_INVALID_DEPENDENCY, getopt.Parsed(&spec.Dependencies, notation.ParseDependencies)),
			"wait for after:ID[+MINUTES], afterany:ID, afterok:ID, afternotok:ID, aftercorr:ID or singleton; a comma is and, ? is or"),
		getopt.New("--kill-on-invalid-dep=yes|no", getopt.Parsed(&r.cancelIfNever, parseYesNo), "cancel the job if its dependencies can never hold"),
		getopt.New("-D --chdir=DIR", getopt.Bytes(&spec.WorkDir), "the directory to run in"),
		getopt.New("-i --input=PATTERN $INPUT", getopt.Parsed(&spec.Stdin, parseStream), "the file to read"),
		getopt.New("-o --output=PATTERN $OUTPUT", getopt.Parsed(&spec.Stdout, parseStream), "the file to write; by default slurm-%j.out"),
		getopt.New("-e --error=PATTERN $ERROR", getopt.Parsed(&spec.Stderr, parseStream), "the file for standard error; by default the output"),
		getopt.New("--open-mode=append|truncate $OPEN_MODE", getopt.Parsed(&spec.OpenMode, parseOpenMode), "by default the first attempt truncates and later ones append"),
		getopt.New("--export=LIST $EXPORT", getopt.Parsed(&r.export, parseExport), "pass on ALL, NONE or NIL of the environment, and NAME[=VALUE]"),
		getopt.New("--get-user-env[=MODE] $GET_USER_ENV", getopt.Flag(&spec.LoginEnvironment), "start from the login environment on the node"),
		getopt.New("--propagate[=LIMITS]", getopt.Parsed(&r.propagate, parsePropagate), "pass on these resource limits, such as NOFILE, or NONE; by default ALL"),
		getopt.New("--mail-type=LIST", r.addMailTypes, "send mail at BEGIN, END, FAIL, REQUEUE, INVALID_DEPEND, ALL of those or TIME_LIMIT; ARRAY_TASKS for each task"),
		getopt.New("--mail-user=ADDRESS", getopt.Text(&spec.MailUser), "send it here, not to the owner"),
	}
}

func (r *Request) resourceOptions() getopt.Table {
	res := &r.resources
	return getopt.Table{
		getopt.New("-N --nodes=MIN[-MAX]", r.setNodes, "the number of nodes"),
		r.count("-n --ntasks=N --tasks", &res.Tasks, "the number of tasks"),
		r.count("--ntasks-per-node=N --tasks-per-node", &res.TasksPerNode, "the tasks on each node"),
		r.count("--ntasks-per-gpu=N", &r.tasksPerGPU, "the tasks for each GPU"),
		r.count("-c --cpus-per-task=N", &res.CpusPerTask, "the CPUs of each task"),
		getopt.New("-m --distribution=METHOD $DISTRIBUTION", getopt.Parsed(&r.distribution, ParseDistribution), "have the job's steps deal ranks to nodes in a block each, or cyclic"),
		r.count("--mincpus=N", &res.MinCpusPerNode, "the fewest CPUs on each node"),
		getopt.New("--mem=SIZE $MEM_PER_NODE", r.setMemory(perNode), "memory on each node; 0 is all of it"),
		getopt.New("--mem-per-cpu=SIZE $MEM_PER_CPU", r.setMemory(perCPU), "memory for each CPU"),
		getopt.New("--mem-per-gpu=SIZE $MEM_PER_GPU", r.setMemory(perGPU), "memory for each GPU"),
		getopt.New("--gres=gpu[:TYPE][:N] $GRES", r.setGres, "GPUs on each node"),
		getopt.New("-G --gpus=[TYPE:]N $GPUS", getopt.Parsed(&r.gpus, parseGPUs), "GPUs in the whole job"),
		getopt.New("--gpus-per-node=[TYPE:]N $GPUS_PER_NODE", getopt.Parsed(&r.gpusPerNode, parseGPUs), "GPUs on each node"),
		getopt.New("--gpus-per-task=[TYPE:]N $GPUS_PER_TASK", getopt.Parsed(&r.gpusPerTask, parseGPUs), "GPUs for each task"),
		r.count("--cpus-per-gpu=N $CPUS_PER_GPU", &res.CpusPerGpu, "CPUs for each GPU"),
		getopt.New("--exclusive[=exclusive] $EXCLUSIVE", getopt.Parsed(&res.Exclusive, parseExclusive), "take whole nodes"),
		getopt.New("-C --constraint=FEATURES $CONSTRAINT", getopt.Text(&res.Constraint), "features that every node must have, with &, | and parentheses"),
		getopt.New("-w --nodelist=HOSTS", getopt.Parsed(&res.RequiredNodes, parseHosts), "nodes that the job must get, or a path to a file of them"),
		getopt.New("-F --nodefile=FILE", getopt.Parsed(&res.RequiredNodes, notation.ReadHosts), "a file of nodes that the job must get"),
		getopt.New("-x --exclude=HOSTS", getopt.Parsed(&res.ExcludedNodes, parseHosts), "nodes that the job must not get, or a path to a file of them"),
		getopt.New("-L --licenses=NAME[:N],...", refusedAs(rpc.Problem_PROBLEM_INVALID_LICENSE, getopt.Parsed(&res.Licenses, parseLicenses)), "licences to hold"),
		getopt.New("--switches=N[@TIME] $REQ_SWITCH", r.setSwitches, "the most leaf switches, and how long to wait for so few"),
		getopt.New("--reservation=NAME $RESERVATION", getopt.Text(&res.Reservation), "run in this advance reservation"),
	}
}

func (r *Request) timeOptions() getopt.Table {
	spec, res := &r.spec, &r.resources
	return getopt.Table{
		getopt.New("-t --time=TIME $TIMELIMIT", getopt.Parsed(&res.TimeLimit, parseLimit), "the time limit: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S"),
		getopt.New("--time-min=TIME", getopt.Parsed(&res.MinTime, parseLimit), "the limit may be lowered this far to start sooner"),
		getopt.New("-b --begin=WHEN", getopt.Parsed(&spec.BeginTime, parseMoment), "start no sooner than 16:00, tomorrow, now+2hours, 2030-01-02T03:04..."),
		getopt.New("--deadline=WHEN", getopt.Parsed(&res.Deadline, parseMoment), "give up once the job cannot end by then"),
		getopt.New("--signal=[B:]SIGNAL[@SECONDS] $SIGNAL", getopt.Parsed(&spec.Warning, parseWarning), "signal the steps, or with B: the script, 60 or so many seconds before the limit"),
		getopt.New("--requeue $REQUEUE", func(string) error { spec.NoRequeue = false; return nil }, "let the job run again after a failure; the default"),
		getopt.New("--no-requeue $NO_REQUEUE", getopt.Flag(&spec.NoRequeue), "never run the job a second time"),
		getopt.New("--max-requeue=N|CAUSE:N,... $MAX_REQUEUE", getopt.Parsed(&spec.RequeueLimits, parseRequeueLimits),
			"lower the limit on requeues for every cause, or for "+strings.Join(requeueCauses[:], ", ")),
	}
}

// otherOptions holds Slurm's options that have no counterpart here.
func (r *Request) otherOptions() getopt.Table {
	const (
		tuning    = "it only tunes speed or power"
		placement = "it only states a preference about placement"
		noCores   = "CPUs are allocated by count, not by socket, core or thread"
		noBoot    = "nodes are never booted for a job"
		noProfile = "jobs are not profiled"
	)
	return getopt.Table{
		getopt.Ignore("--wckey=KEY", "workload keys are not tracked"),
		getopt.Ignore("--acctg-freq=SPEC", noProfile),
		getopt.Ignore("--profile=TYPES", noProfile),
		getopt.Ignore("--cpu-freq=SPEC", tuning),
		getopt.Ignore("--gpu-freq=SPEC", tuning),
		getopt.Ignore("--power=FLAGS", tuning),
		getopt.New("--hint=TYPE", checkHint, "a CPU is a hardware thread, whatever the hint; for a core to each task, give -c the threads of a core").AsIgnored(),
		getopt.Ignore("--mem-bind=TYPE", tuning),
		getopt.Ignore("--gres-flags=TYPE", tuning),
		getopt.Ignore("--ntasks-per-core=N", tuning),
		getopt.Ignore("--threads-per-core=N", tuning),
		getopt.Ignore("--prefer=FEATURES", placement),
		getopt.Ignore("--spread-job", placement),
		getopt.Ignore("--use-min-nodes", placement),
		getopt.Ignore("-s --oversubscribe", "it only permits sharing CPUs, which never happens"),
		getopt.Ignore("--delay-boot=MINUTES", noBoot),
		getopt.Ignore("--wait-all-nodes=0|1", noBoot),
		getopt.Refuse("--reboot", noBoot),
		getopt.Refuse("-B --extra-node-info=S:C:T", noCores),
		getopt.Refuse("--sockets-per-node=N", noCores),
		getopt.Refuse("--cores-per-socket=N", noCores),
		getopt.Refuse("--ntasks-per-socket=N", noCores),
		getopt.Refuse("--gpus-per-socket=N", noCores),
		getopt.Refuse("-S --core-spec=N $CORE_SPEC", noCores),
		getopt.Refuse("--thread-spec=N $THREAD_SPEC", noCores),
		getopt.Refuse("--gpu-bind=TYPE $GPU_BIND", "a task sees all of its step's GPUs on the node, or with --gpus-per-task only its own"),
		getopt.Refuse("-O --overcommit $OVERCOMMIT", "every task needs a CPU"),
		getopt.Refuse("--contiguous", "use --switches to keep nodes close"),
		getopt.Refuse("--tmp=SIZE", "disk space is not scheduled; use a feature and --constraint"),
		getopt.Refuse("--network=TYPE $NETWORK", "network resources are not scheduled"),
		getopt.Refuse("--bb=SPEC", "there are no burst buffers"),
		getopt.Refuse("--bbf=FILE", "there are no burst buffers"),
		getopt.Refuse("--container=PATH $CONTAINER", "start the container from the script"),
		getopt.Refuse("--cluster-constraint=LIST", "there are no federations"),
		getopt.Refuse("--mcs-label=LABEL", "there are no security labels"),
		getopt.Refuse("-k --no-kill[=off] $NO_KILL", "an attempt ends when any of its nodes fails"),
		getopt.Refuse("--uid=USER", "a job runs as the user who submits it"),
		getopt.Refuse("--gid=GROUP", "a job runs in the group that submits it; use sg or newgrp"),
	}
}
