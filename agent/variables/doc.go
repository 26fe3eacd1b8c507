// Package variables works out what a job's processes are told about their job: their environment variables, and the
// values of the % patterns in their file names. It does no I/O, and is not for outside programs.
//
// # Dialects
//
// A job's dialect (rpc.JobSpec.Dialect) names the batch system whose variables the job expects. Each dialect is one
// file of tables, such as slurm.go, and one entry in the map dialects. A row of a table gives one or more names, and
// a function that finds their value in a [Subject] or says that they are not set. So a new variable is a new row, and
// no other package of the agent names a dialect's variables. rpc/dialect has each dialect's default file names.
//
// Some variables are the same in every dialect: Quorate's own, and those by which GPU libraries select devices. They
// are in common.go and gpus.go.
//
// # Who gets what
//
// A dialect has a table for each scope, and each scope is worked out where its facts are known:
//
//	Scope    Describes                    Worked out by               Goes to
//	Job      the whole job                the first node's agent      the script, every task, salloc's command
//	Node     the job's part of one node   each node's agent           the script and that node's tasks
//	Script   the script as a process      the first node's agent      the script
//	Step     a step's part of one node    that node's keeper          that node's tasks of the step
//	Task     one task                     that node's keeper          the task
//	TaskHook which hook runs              that node's keeper          the task prologs and epilogs
//	Hook     the job, without free text   each node's agent           the prolog and the epilog
//	Site     the node and the cluster     the agent                   hooks, the health check, the reboot program
//
// The agent puts its lists in the attempt's wire.Plan. The job's list reaches the other nodes inside each step's layout.
//
// A [List] is laid over those before it. The script gets the defaults, its owner's login environment if it asks for
// that, what it inherits from its submitter, and then Job, Node and Script. A task gets the defaults, what it inherits
// from srun, and then Job, Node, Step and Task. Package launch joins the lists.
package variables
