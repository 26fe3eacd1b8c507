package slurmconf

import "strings"

type leftover struct {
	outcome Outcome
	reason  string
}

// carriedKeys are the keys that are converted. The nearest of them is suggested for a misspelt key.
var carriedKeys = strings.Fields(`AccountingStorageEnforce AllowAccounts AllowGroups AllowQos BlockName BlockSizes Boards ClusterName CoreSpecCount
	CoresPerSocket CPUs CpuSpecList Default DefaultTime DefMemPerCPU DenyAccounts DenyQos DisableRootJobs Epilog Features FirstJobId GraceTime
	Gres HealthCheckInterval HealthCheckProgram KillWait Licenses MailProg MaxArraySize MaxBatchRequeue MaxMemPerNode MaxNodes
	MaxTime MemSpecLimit MinJobAge MinNodes NodeName Nodes NodeSet OverSubscribe PartitionName PreemptMode PreemptType
	PriorityDecayHalfLife PriorityFavorSmall PriorityJobFactor PriorityMaxAge PriorityTier PriorityType PriorityWeightAge
	PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS Prolog PrologEpilogTimeout
	PropagateResourceLimits PropagateResourceLimitsExcept RealMemory RebootProgram RequeueExit ResumeTimeout RootOnly SelectType
	SelectTypeParameters SlurmdTimeout Sockets SocketsPerBoard State SwitchName TaskPlugin TaskPluginParam ThreadsPerCore TmpDisk
	TopologyParam TopologyPlugin TRESBillingWeights UnkillableStepTimeout Weight JobContainerType NamespaceType AccountingStorageTRES
	AllocNodes DefCpuPerGPU DefMemPerGPU DefMemPerNode DependencyParameters EnforcePartLimits EpilogSlurmctld ExclusiveTopo ExclusiveUser Hidden
	JobRequeue MaxMemPerCPU PreemptExemptTime PriorityUsageResetPeriod PriorityWeightAssoc PrivateData PrologFlags PrologSlurmctld QOS ReqResv
	ResumeFailProgram ResumeProgram ResumeRate ScronParameters SuspendExcNodes SuspendExcParts SuspendExcStates SuspendProgram SuspendRate SuspendTime SuspendTimeout
	KillOnBadExit TaskEpilog TaskProlog WaitTime`)

// leftovers gives, by lower-case key, the reason why a setting that is not converted is left out of the document.
var leftovers = func() map[string]leftover {
	table := map[string]leftover{}
	add := func(outcome Outcome, keys, reason string) {
		for key := range strings.FieldsSeq(strings.ToLower(keys)) {
			table[key] = leftover{outcome, reason}
		}
	}

	add(Unneeded, "SlurmctldHost SlurmctldAddr ControlMachine ControlAddr BackupController BackupAddr",
		"controllers are made by quorate init and quorate join")
	add(Unneeded, "SlurmctldTimeout", "controllers elect a leader as soon as the last one is silent")
	add(Unneeded, "SlurmctldPort SlurmdPort Port NodeAddr BcastAddr CommunicationParameters", "each daemon has its own listen setting")
	add(Unneeded, "StateSaveLocation SlurmdSpoolDir", "each daemon has its own data_dir, on a local disk")
	add(Unneeded, "SlurmUser SlurmdUser SlurmctldPidFile SlurmdPidFile", "the systemd units run the daemons")
	add(Unneeded, "AuthType AuthInfo CredType CryptoType JobCredentialPrivateKey JobCredentialPublicCertificate",
		"hosts use the cluster's own certificates, and programs elsewhere a token")
	add(Unneeded, "AuthAltTypes", "scontrol token and quorate rest always work")
	add(Dropped, "AuthAltParameters", "if clients sign their own tokens with its jwt_key, name that file in each controller's jwt_key_file; JWKS is not supported")
	add(Unneeded, `SlurmctldDebug SlurmdDebug SlurmctldLogFile SlurmdLogFile SlurmctldSyslogDebug SlurmdSyslogDebug SlurmSchedLogFile
		SlurmSchedLogLevel DebugFlags LogTimeFormat`, "daemons log to standard error, as their log_level says")
	add(Unneeded, `AccountingStorageType AccountingStorageHost AccountingStorageBackupHost AccountingStoragePort AccountingStorageUser
		AccountingStoragePass AccountingStorageLoc AccountingStorageParameters AccountingStoreJobComment MaxDBDMsgs`,
		"the controllers keep the history and the accounts; bring the accounts with sacctmgr dump and load")
	add(Unneeded, "GresTypes", "a counted resource exists once a node has it")
	add(Unneeded, "JobAcctGatherType JobAcctGatherFrequency", "nodes always measure their jobs")
	add(Unneeded, "ProctrackType", "nodes confine jobs with cgroups, unless confine is false")
	add(Unneeded, "PluginDir FastSchedule CacheGroups LaunchType RoutePlugin TreeWidth EpilogMsgTime EioTimeout TCPTimeout GetEnvTimeout",
		"it tunes a part of Slurm that Quorate does not have")
	add(Unneeded, "MessageTimeout", "commands wait as long as QUORATE_PATIENCE says")
	add(Unneeded, "BatchStartTimeout CompleteWait PriorityCalcPeriod", "the scheduler acts on events, with no such interval")
	add(Unneeded, "MaxJobCount MaxJobId MaxNodeCount", "there is no such bound to set, and job ids never wrap")
	add(Unneeded, "GroupUpdateForce GroupUpdateTime", "users and groups are looked up as they are needed")
	add(Unneeded, "ReturnToService", "a node that was lost returns by itself, and one that was drained or set down when it is resumed")
	add(Unneeded, "SrunPortRange", "srun opens no ports")
	add(Unneeded, "AutoDetect", "nodes detect their GPUs, unless the document lists them")

	add(Dropped, "SlurmctldPrimaryOnProg SlurmctldPrimaryOffProg ResvProlog ResvEpilog",
		"controllers run no such program; one can follow quorate events instead")
	add(Dropped, "SrunProlog SrunEpilog", "set SLURM_PROLOG or SLURM_EPILOG in the users' profile instead")
	add(Dropped, "BcastParameters SbcastParameters BcastExclude", "set the defaults of sbcast and srun --bcast by their variables, in the users' profile")
	add(Unneeded, "X11Parameters", "each node keeps a job's cookie in a file of the job's own")
	add(Dropped, "CliFilterPlugins", "write what the plugins do as submit_rules")
	add(Dropped, "PlugStackConfig PrEpPlugins", "there are no plugins")
	add(Dropped, "SchedulerTimeSlice", "jobs are never suspended to share a CPU")
	add(Dropped, "MaxCPUsPerNode MaxCPUsPerSocket MaxTasksPerNode", "there is no such limit; a rule in submit_rules can reject large jobs")
	add(Dropped, "LLN", "jobs are packed, not spread")
	add(Dropped, "OverTimeLimit", "a job ends at its time limit")
	add(Dropped, "RequeueExitHold", "an exit status cannot hold a job at once; see requeue.exit_codes")
	add(Dropped, "JobFileAppend", "each job chooses with --open-mode")
	add(Dropped, "MpiDefault", "srun serves PMI-1, PMI-2 and, on nodes with libpmix, PMIx, unless --mpi chooses")
	add(Dropped, "HealthCheckNodeState", "the health check runs on every node, busy or not")
	add(Dropped, "PriorityFlags PriorityWeightTRES FairShareDampeningFactor", "priority has only the factors under priority")
	add(Dropped, "JobCompType JobCompLoc JobCompHost JobCompPort JobCompUser JobCompPass JobCompParams",
		"finished jobs go to the history alone; read it with sacct, or follow quorate events")
	add(Dropped, "AccountingStoreFlags", "what the history keeps of a job cannot be chosen")
	add(Dropped, "NodeHostname", "a node's name is its agent's name setting, by default its short host name")
	add(Dropped, "TmpFS", "a node's temporary disk is that of /tmp")
	add(Dropped, "CpuBind", "the one default for pinning tasks is cpus.bind, for the whole cluster")
	add(Dropped, "Links", "GPUs are given out without regard to the links between them")
	add(Dropped, "Flags", "a job gets the variable of its GPUs' vendor, and no other")
	add(Dropped, "LinkSpeed", "links have no speed")
	add(Dropped, "DownNodes Reason", "a node's state is not configuration; use scontrol update NodeName=... State=DOWN")
	add(Dropped, "UsePAM", "jobs open no PAM session")
	return table
}()

// inert lists, by lower-case key, the values that ask Slurm for nothing or for what Quorate always does.
var inert = map[string][]string{
	"switchtype": {"switch/none"}, "jobcomptype": {"jobcomp/none"}, "mpidefault": {"none", "pmi2", "pmix", "pmix_v3", "pmix_v4", "pmix_v5"}, "inactivelimit": {"0"},
	"waittime": {"0"}, "killonbadexit": {"0"}, "overtimelimit": {"0"}, "jobrequeue": {"1", "yes"}, "usepam": {"0"}, "jobfileappend": {"0"},
	"lln": {"no"}, "healthchecknodestate": {"any"}, "maxcpuspernode": {"unlimited"}, "maxcpuspersocket": {"unlimited"},
	"accountingstoreflags": {"job_comment"},
	"schedulertype":        {"sched/backfill"}, "acctgatherenergytype": {"acct_gather_energy/none"}, "tmpfs": {"/tmp"},
}
