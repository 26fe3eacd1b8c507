package joboptions

import "github.com/quorate/quorate/cmd/internal/getopt"

// unsupportedOptions returns Slurm's options that are ignored or refused. To honour one, move it to table.go.
func unsupportedOptions() getopt.Table {
	const (
		noClocks  = "clock speeds and power are the site's to set"
		noBoot    = "nodes are never booted for a job"
		noProfile = "jobs are not profiled"
		noBundles = "OCI bundles are not run; use --container-image"
	)
	return getopt.Table{
		getopt.Ignore("--wckey=KEY $WCKEY", "workload keys are not tracked"),
		getopt.Ignore("--acctg-freq=SPEC $ACCTG_FREQ", noProfile),
		getopt.Ignore("--profile=TYPES $PROFILE", noProfile),
		getopt.Refuse("--cpu-freq=SPEC", noClocks),
		getopt.Refuse("--gpu-freq=SPEC $GPU_FREQ", noClocks),
		getopt.Refuse("--power=FLAGS $POWER", noClocks),
		getopt.Ignore("-s --oversubscribe", "it only permits the cluster to share the job's CPUs, which it never does"),
		getopt.Ignore("--delay-boot=MINUTES $DELAY_BOOT", noBoot),
		getopt.Ignore("--wait-all-nodes=0|1 $WAIT_ALL_NODES", "a job always waits until all its nodes are ready"),
		getopt.Refuse("--reboot", noBoot),
		getopt.Refuse("--thread-spec=N $THREAD_SPEC", "jobs get whole cores; use --core-spec"),
		getopt.Refuse("--network=TYPE $NETWORK", "network resources are not scheduled"),
		getopt.Refuse("--bb=SPEC $BURST_BUFFER", "there are no burst buffers"),
		getopt.Refuse("--bbf=FILE", "there are no burst buffers"),
		getopt.Refuse("--container=PATH $CONTAINER", noBundles),
		getopt.Refuse("--container-id=NAME $CONTAINER_ID", noBundles),
		getopt.Ignore("--stepmgr", "a job's first node always manages its steps"),
		getopt.Refuse("--resv-ports[=N]", "ports are not scheduled"),
		getopt.Refuse("--resources=LIST", "there are no hierarchical resources; use --licenses or --gres"),
		refuseUnlessOff("--oom-kill-step[=0|1]", "a step goes on when a process runs out of memory; srun --kill-on-bad-exit ends it when a task fails"),
		getopt.Refuse("--cluster-constraint=LIST", "there are no federations"),
		getopt.Refuse("--mcs-label=LABEL", "there are no security labels"),
		getopt.Refuse("--uid=USER", "a job runs as the user who submits it"),
		getopt.Refuse("--gid=GROUP", "a job runs in the group that submits it; use sg or newgrp"),
	}
}

// refuseUnlessOff returns an option that is refused unless its value is 0, which asks for what happens anyway.
func refuseUnlessOff(spec, why string) getopt.Option {
	option := getopt.Refuse(spec, why)
	refuse := option.Set
	option.Set = func(value string) error {
		if value == "0" {
			return nil
		}
		return refuse(value)
	}
	return option
}
