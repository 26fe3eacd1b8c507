// Package limits holds the sizes past which input is refused, so that commands and controllers
// agree on them. docs/limits.md lists them for users. It is not for outside programs.
package limits

import "time"

const (
	// Script is the size of a job's script in bytes.
	Script = 4 << 20
	// Environment is the size of a job's environment in bytes.
	Environment = 2 << 20
	// Spec is the encoded size of everything else in a submission, arguments included, in bytes.
	Spec = 1 << 20
	// Label is the length of a name, account, comment or reason in bytes.
	Label = 1024
	// RequestID is the length of a request id in bytes.
	RequestID = 64
	// AnswerLife is how long a repeat of a request gets the first answer.
	AnswerLife = time.Hour
	// AnswerTime is how long before a call's deadline a daemon stops waiting for a leader, so that the
	// caller hears in time that its request went nowhere.
	AnswerTime = time.Second
	// ArrayIndex is the highest value that max_array_size may have.
	ArrayIndex = 4_000_000
	// Dependencies is the number of conditions that one job may wait for.
	Dependencies = 10_000
	// CorrespondingDependencies is that number for an array that follows another task by task, since each
	// of its tasks then keeps track of every condition.
	CorrespondingDependencies = 64
	// Users is the number of users that a filter or a reservation may name.
	Users = 1000
	// Delegates is the number of users with an AdminLevel, and of the coordinators of each account, together.
	Delegates = 20_000
	// TokenAccounts is the number of accounts that a token may name.
	TokenAccounts = 32
	// Accounts is the number of accounts, associations and qualities of service together.
	Accounts = 100_000
	// AccountDepth is how deeply accounts may nest.
	AccountDepth = 32
	// Steps is the number of one job's steps that are recorded. Further ones run, but leave no record.
	Steps = 50_000
	// Failures is the number of jobs that one answer lists as not acted on.
	Failures = 1000
	// Signals is the number of signals that one attempt takes.
	Signals = 10_000
	// Resizes is how often one attempt may shrink.
	Resizes = 100
	// TopQueue is the number of waiting records that TopJobs puts in order.
	TopQueue = 10_000
	// Batch is the number of jobs in one submission.
	Batch = 1000
	// CrontabText is the size of the text of a user's crontab in bytes.
	CrontabText = 64 << 10
	// CronEntries is the number of entries in it.
	CronEntries = 100
	// Crontab is its encoded size in bytes, with the scripts and specifications of its entries.
	Crontab = 1 << 20
	// JobsPerUser is the number of one user's unfinished jobs, counting each task of an array.
	JobsPerUser = 5_000_000
	// NodeFailures is the default of requeue.node_failure.
	NodeFailures = 2
	// UserStorage is the default of user_storage, in bytes.
	UserStorage = 2 << 30
	// TaskRanges is the number of ranges of indexes in one record of an array. More are cut into several records.
	TaskRanges = 1000
	// NamedRanges is the number of ranges, once they are in order and apart, in a new array or in a filter. Any set of a
	// million indexes has fewer.
	NamedRanges = 400_000
	// TokenLifetime is the longest that a token may last.
	TokenLifetime = 7 * 24 * time.Hour
	// JoinTokenLifetime is the longest that a join token may last.
	JoinTokenLifetime = 365 * 24 * time.Hour
	// Hosts is the number of names that a host list may expand to.
	Hosts = 100_000
	// ConstraintDepth is how deeply the parentheses of a constraint may nest.
	ConstraintDepth = 32
	// ConstraintOptions is the number of options in a constraint's brackets, as in [a|b].
	ConstraintOptions = 128
	// ConstraintOverlap is how many of those one node may meet.
	ConstraintOverlap = 8
	// ConstraintCounts is the number of counts in the brackets, as in [a*2&b*4].
	ConstraintCounts = 16
	// NodeCounts is how many numbers of nodes a job may list, as in -N 1,2,8.
	NodeCounts = 4096
	// OvercommittedTasks is the number of tasks that one node takes of a job or step that overcommits, however few CPUs it has.
	OvercommittedTasks = 512
	// CPUsPerNode is the number of CPUs in one node.
	CPUsPerNode = 1 << 16
	// SocketsPerNode is the number of sockets that are told apart in one node.
	SocketsPerNode = 64
	// GresPerNode is the number of kinds of counted resource, other than GPUs, in one node.
	GresPerNode = 32
	// GresCount is the amount of one of those in one node. Its sum over all nodes fits in 63 bits.
	GresCount = 1 << 46
	// MemoryPerNode is the memory of one node in MiB.
	MemoryPerNode = 1 << 30
	// Count is the highest number of tasks, nodes, CPUs, GPUs or licences that a job may name.
	Count = 1 << 24
	// GPUsPerNode is the number of GPUs in one node.
	GPUsPerNode = 64
	// Duration is the longest time limit or delay.
	Duration = 50 * 365 * 24 * time.Hour
	// Year is the last year that a time may lie in.
	Year = 2200
	// Document is the size of the cluster document in bytes.
	Document = 4 << 20
	// Import is the size in bytes of a slurm.conf with all its includes. A file counts each time it is included.
	Import = 16 << 20
	// ImportFiles is the number of those files.
	ImportFiles = 1000
	// ImportedJob is the encoded size of one imported job with its attempts and steps, in bytes.
	ImportedJob = 8 << 20
	// ImportedJobID is the highest id that an imported job may come with.
	ImportedJobID = 1<<32 - 1
	// UnknownID stands for an imported job's uid or gid that is not known.
	UnknownID = 1<<32 - 1
	// RequeueGap is the longest time between two imported records with one id and one user that are of the same job.
	RequeueGap = 48 * time.Hour
	// Billing is what an attempt may cost each second, in thousandths of a billing unit.
	Billing = 1 << 40
	// Trace is the size of a workload trace in bytes, once it is decompressed.
	Trace = 256 << 20
	// Window is how many bytes may be under way on a gRPC stream or connection. Left to find that out by itself,
	// gRPC sends a ping with nearly every call.
	Window = 1 << 20
	// Message is the size of one gRPC message in bytes.
	Message = 16 << 20
	// Entries is the number of messages and entries of lists within one request.
	Entries = 1_000_000
	// UserConnections is the default of the setting user_connections.
	UserConnections = 8192
	// UserCalls is the default of the setting user_calls.
	UserCalls = 32768
	// UserStreams is the number of streams of the public API, such as watches, that one user may have at one controller.
	UserStreams = 256
	// UserBytes is how many bytes of one user's requests a daemon holds before it reads no more, and likewise of answers.
	UserBytes = 128 << 20
	// StepShape is the encoded size of what a step asks of its job, in bytes.
	StepShape = 2 << 20
	// ProgramFile is the size of the file of srun --multi-prog, in bytes.
	ProgramFile = 1 << 20
	// StepRecords is the size in bytes of the host lists in the records of one attempt's steps. Further steps leave no record.
	StepRecords = 16 << 20
	// OpenSteps is the number of one attempt's steps that may run or wait at once.
	OpenSteps = 16384
)

// Resources names the limits of a process that a job can take from its submitter, without RLIMIT_.
var Resources = []string{"AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK"}
