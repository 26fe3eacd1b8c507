package joboptions

import "github.com/quorate/quorate/cmd/internal/getopt"

// unsupportedOptions returns Slurm's options that are ignored or refused. To honour one, move it to table.go.
func unsupportedOptions() getopt.Table {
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
