package slurmjson

// JobsResponse lists jobs of the queue.
type JobsResponse struct {
	Jobs         List[Job] `json:"jobs"`
	LastBackfill Number    `json:"last_backfill"`
	LastUpdate   Number    `json:"last_update"`
	Envelope
}

// Job is a job of the queue, or the tasks of an array that wait together.
type Job struct {
	JobIdentity
	JobProgress
	JobRequest
	JobLaunch
	JobUnsupported
	Quorate JobFurther `json:"quorate"`
}

// JobIdentity says which job it is, and whose.
type JobIdentity struct {
	JobID           uint64 `json:"job_id"`
	StepID          StepID `json:"step_id" since:"44"`
	ArrayJobID      Number `json:"array_job_id"`
	ArrayTaskID     Number `json:"array_task_id"`
	ArrayTaskString string `json:"array_task_string"`
	ArrayMaxTasks   Number `json:"array_max_tasks"`
	Name            string `json:"name"`
	UserID          uint32 `json:"user_id"`
	UserName        string `json:"user_name"`
	GroupID         uint32 `json:"group_id"`
	GroupName       string `json:"group_name"`
	Cluster         string `json:"cluster"`
	Account         string `json:"account"`
	Partition       string `json:"partition"`
	QOS             string `json:"qos"`
	Comment         string `json:"comment"`
	Extra           string `json:"extra"`
	Cron            string `json:"cron"`
}

// StepID names a step, or with the step_id entire a whole job.
type StepID struct {
	Sluid            string `json:"sluid"`
	JobID            Number `json:"job_id"`
	StepHetComponent Number `json:"step_het_component"`
	StepID           string `json:"step_id"`
}

// JobProgress says how far a job has come, and what it holds.
type JobProgress struct {
	JobState            []string            `json:"job_state"`
	StateReason         string              `json:"state_reason"`
	StateDescription    string              `json:"state_description"`
	Flags               []string            `json:"flags"`
	Hold                bool                `json:"hold"`
	Priority            Number              `json:"priority"`
	PriorityByPartition []PartitionPriority `json:"priority_by_partition"`
	Dependency          string              `json:"dependency"`
	RestartCount        uint32              `json:"restart_cnt"`
	ExitCode            ExitCode            `json:"exit_code"`
	DerivedExitCode     ExitCode            `json:"derived_exit_code"`
	FailedNode          string              `json:"failed_node"`
	SubmitTime          Number              `json:"submit_time"`
	EligibleTime        Number              `json:"eligible_time"`
	AccrueTime          Number              `json:"accrue_time"`
	StartTime           Number              `json:"start_time"`
	EndTime             Number              `json:"end_time"`
	ResizeTime          Number              `json:"resize_time"`
	TimeLimit           Number              `json:"time_limit"`
	Nodes               string              `json:"nodes"`
	ScheduledNodes      string              `json:"scheduled_nodes"`
	BatchHost           string              `json:"batch_host"`
	NodeCount           Number              `json:"node_count"`
	CPUs                Number              `json:"cpus"`
	Tasks               Number              `json:"tasks"`
	TresReqStr          string              `json:"tres_req_str"`
	TresAllocStr        string              `json:"tres_alloc_str"`
	BillableTres        Float               `json:"billable_tres"`
	LicensesAllocated   string              `json:"licenses_allocated" since:"43"`
	GresDetail          []string            `json:"gres_detail"`
	JobResources        *JobResources       `json:"job_resources"`
}

// PartitionPriority is a job's priority in one of its partitions.
type PartitionPriority struct {
	Partition string `json:"partition"`
	Priority  uint32 `json:"priority"`
}

// JobRequest is what a job has asked for.
type JobRequest struct {
	MaxNodes              Number   `json:"max_nodes"`
	JobSizeStr            []string `json:"job_size_str"`
	CPUsPerTask           Number   `json:"cpus_per_task"`
	MinimumCPUsPerNode    Number   `json:"minimum_cpus_per_node"`
	TasksPerNode          Number   `json:"tasks_per_node"`
	TasksPerSocket        Number   `json:"tasks_per_socket"`
	TasksPerCore          Number   `json:"tasks_per_core"`
	TasksPerTres          Number   `json:"tasks_per_tres"`
	SocketsPerNode        Number   `json:"sockets_per_node"`
	CoresPerSocket        Number   `json:"cores_per_socket"`
	ThreadsPerCore        Number   `json:"threads_per_core"`
	CoreSpec              uint32   `json:"core_spec"`
	MemoryPerNode         Number   `json:"memory_per_node"`
	MemoryPerCPU          Number   `json:"memory_per_cpu"`
	MemoryPerTres         string   `json:"memory_per_tres"`
	MinimumTmpDiskPerNode Number   `json:"minimum_tmp_disk_per_node"`
	CPUsPerTres           string   `json:"cpus_per_tres"`
	TresPerJob            string   `json:"tres_per_job"`
	TresPerNode           string   `json:"tres_per_node"`
	TresPerSocket         string   `json:"tres_per_socket"`
	TresPerTask           string   `json:"tres_per_task"`
	Licenses              string   `json:"licenses"`
	Features              string   `json:"features"`
	Prefer                string   `json:"prefer"`
	BatchFeatures         string   `json:"batch_features"`
	RequiredNodes         string   `json:"required_nodes"`
	ExcludedNodes         string   `json:"excluded_nodes"`
	Contiguous            bool     `json:"contiguous"`
	Shared                []string `json:"shared"`
	SegmentSize           uint32   `json:"segment_size" since:"43"`
	RequiredSwitches      uint32   `json:"required_switches"`
	MaximumSwitchWaitTime int32    `json:"maximum_switch_wait_time"`
	ResvName              string   `json:"resv_name"`
	TimeMinimum           Number   `json:"time_minimum"`
	Deadline              Number   `json:"deadline"`
	Nice                  int32    `json:"nice"`
	Requeue               bool     `json:"requeue"`
}

// JobLaunch says what a job runs, and with which files.
type JobLaunch struct {
	BatchFlag               bool     `json:"batch_flag"`
	Command                 string   `json:"command"`
	SubmitLine              string   `json:"submit_line" since:"44"`
	AllocatingNode          string   `json:"allocating_node"`
	CurrentWorkingDirectory string   `json:"current_working_directory"`
	Container               string   `json:"container"`
	StandardInput           string   `json:"standard_input"`
	StandardOutput          string   `json:"standard_output"`
	StandardError           string   `json:"standard_error"`
	StdinExpanded           string   `json:"stdin_expanded" since:"43"`
	StdoutExpanded          string   `json:"stdout_expanded" since:"43"`
	StderrExpanded          string   `json:"stderr_expanded" since:"43"`
	MailType                []string `json:"mail_type"`
	MailUser                string   `json:"mail_user"`
}

// JobUnsupported is the keys of what Quorate does not have or does not record. They are the same in every job.
type JobUnsupported struct {
	AdminComment             string `json:"admin_comment"`
	AssociationID            uint32 `json:"association_id"`
	BurstBuffer              string `json:"burst_buffer"`
	BurstBufferState         string `json:"burst_buffer_state"`
	ClusterFeatures          string `json:"cluster_features"`
	ContainerID              string `json:"container_id"`
	CPUFrequencyGovernor     Number `json:"cpu_frequency_governor"`
	CPUFrequencyMaximum      Number `json:"cpu_frequency_maximum"`
	CPUFrequencyMinimum      Number `json:"cpu_frequency_minimum"`
	DelayBoot                Number `json:"delay_boot"`
	FederationOrigin         string `json:"federation_origin"`
	FederationSiblingsActive string `json:"federation_siblings_active"`
	FederationSiblingsViable string `json:"federation_siblings_viable"`
	HetJobID                 Number `json:"het_job_id"`
	HetJobIDSet              string `json:"het_job_id_set"`
	HetJobOffset             Number `json:"het_job_offset"`
	LastSchedEvaluation      Number `json:"last_sched_evaluation"`
	MaxCPUs                  Number `json:"max_cpus"`
	MCSLabel                 string `json:"mcs_label"`
	Network                  string `json:"network"`
	Power                    struct {
		Flags []string `json:"flags"`
	} `json:"power"`
	PreSusTime      Number   `json:"pre_sus_time"`
	PreemptTime     Number   `json:"preempt_time"`
	PreemptableTime Number   `json:"preemptable_time"`
	Profile         []string `json:"profile"`
	Reboot          bool     `json:"reboot"`
	SELinuxContext  string   `json:"selinux_context"`
	SocketsPerBoard uint32   `json:"sockets_per_board"`
	SuspendTime     Number   `json:"suspend_time"`
	SystemComment   string   `json:"system_comment"`
	TasksPerBoard   Number   `json:"tasks_per_board"`
	ThreadSpec      uint32   `json:"thread_spec"`
	TresBind        string   `json:"tres_bind"`
	TresFreq        string   `json:"tres_freq"`
	Wckey           string   `json:"wckey"`
}

// unsupported returns those keys as Slurm writes them for a job that uses none of this.
func unsupported() JobUnsupported {
	const noThreadSpec = 32766
	zero := Set(0)
	return JobUnsupported{
		DelayBoot: zero, HetJobID: zero, HetJobOffset: zero, LastSchedEvaluation: zero, MaxCPUs: zero, PreSusTime: zero, PreemptTime: zero,
		PreemptableTime: zero, Profile: []string{"NOT_SET"}, SuspendTime: zero, TasksPerBoard: zero, ThreadSpec: noThreadSpec,
	}
}
