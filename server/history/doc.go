// Package history is each controller's own database of finished jobs, in SQLite. It is not for outside
// programs.
//
// The replicated state numbers jobs as they finish. That number is a job's history index, and the finished jobs that
// the state still holds are its outbox. A job gets from there to the database in three steps:
//
//  1. On every controller, [Recorder.Follow] looks at the state twice a second. It passes the jobs after the store's
//     index to [Store.Add], which writes one row of the table jobs for each, in batches. Each transaction records the new
//     index, so a crash neither loses nor repeats a job.
//  2. On the leader, [Recorder.Confirm] asks the voters for their stores' indexes, and commits the highest that it and a
//     majority have reached as an fsm.ConfirmHistory.
//  3. The state may then drop those jobs, and does so after min_job_age.
//
// A controller that was away may have missed jobs which the state has dropped. Its Recorder copies those rows from
// another controller, and the store reports a stall until it has them. So all stores come to hold the same jobs.
//
// A row holds an encoded fsm.ArchiveRecord, and a few columns to search by. It has neither the job's script nor its
// environment. From cluster version 2 it only names the job's large parts, such as its arguments. Each of those is one
// row of the table parts, which goes when no job uses it. Rows of both kinds may lie side by side, and none is ever rewritten.
//
// Imported jobs and the ended periods of nodes and reservations have history indexes too, and take the same steps. An
// imported job is a row of jobs like any other. Periods have a table of their own.
//
// A row may have any size. So whatever is read, written or deleted at a time is bounded in bytes, beyond its last row.
//
//	store.go     the schema, its formats, and expiry
//	write.go     stores Items, which is the form in which jobs come from the state, another controller or a backup
//	transfer.go  gives Items, and loads the backup of a restore
//	copy.go      sends Items to another controller in pieces, and receives them
//	query.go     picks the statements that find a query's ids
//	search.go    reads the rows of those ids, a batch at a time
//	periods.go   stores, finds and expires periods
//	accounts.go  keeps the names of the accounts that jobs have run under, so that no coordinator takes one over
//	import.go    decides which jobs of an import are new, and which ids they get
//	merge.go     joins two records of one imported job
//	turns.go     limits the searches that one user has under way
//	growth.go    counts the bytes that each user has added today, for the quota that package api enforces
package history
