package joboptions

import "github.com/quorate/quorate/cmd/internal/getopt"

// unsupportedOptions returns Slurm's options that are ignored or refused. To honour one, move it to table.go.
func unsupportedOptions() getopt.Table {
	const (
		noClocks  = "clock speeds and power are the site's to set"
		noBoot    = "nodes are never booted for a job"
		noProfile = "jobs are not profiled"
	)
	return getopt.Table{
		getopt.Ignore("--wckey=KEY", "workload keys are not tracked"),
		getopt.Ignore("--acctg-freq=SPEC", noProfile),
		getopt.Ignore("--profile=TYPES", noProfile),
		getopt.Refuse("--cpu-freq=SPEC", noClocks),
		getopt.Refuse("--gpu-freq=SPEC", noClocks),
		getopt.Refuse("--power=FLAGS", noClocks),
		getopt.Ignore("-s --oversubscribe", "it only permits the cluster to share the job's CPUs, which it never does"),
		getopt.Ignore("--delay-boot=MINUTES", noBoot),
		getopt.Ignore("--wait-all-nodes=0|1", noBoot),
		getopt.Refuse("--reboot", noBoot),
		getopt.Refuse("--thread-spec=N $THREAD_SPEC", "jobs get whole cores; use --core-spec"),
		getopt.Refuse("-O --overcommit $OVERCOMMIT", "every task needs a CPU"),
		getopt.Refuse("--contiguous", "use --switches to keep nodes close"),
		getopt.Refuse("--spread-segments", "segments may share a block, unless each is more than half of one"),
		getopt.Refuse("--consolidate-segments", "segments may be in any blocks; without --segment, a job keeps to one group of them"),
		getopt.Refuse("--network=TYPE $NETWORK", "network resources are not scheduled"),
		getopt.Refuse("--bb=SPEC", "there are no burst buffers"),
		getopt.Refuse("--bbf=FILE", "there are no burst buffers"),
		getopt.Refuse("--container=PATH $CONTAINER", "OCI bundles are not run; use --container-image"),
		getopt.Refuse("--cluster-constraint=LIST", "there are no federations"),
		getopt.Refuse("--mcs-label=LABEL", "there are no security labels"),
		getopt.Refuse("--uid=USER", "a job runs as the user who submits it"),
		getopt.Refuse("--gid=GROUP", "a job runs in the group that submits it; use sg or newgrp"),
	}
}
