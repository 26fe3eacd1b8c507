// Package history is each controller's own database of finished jobs, in SQLite. It is not for outside
// programs.
//
// The replicated state numbers jobs as they finish. That number is a job's history index, and the finished jobs that
// the state still holds are its outbox. A job gets from there to the database in three steps:
//
//  1. On every controller, [Recorder.Follow] looks at the state twice a second. It passes the jobs after the store's
//     index to [Store.Add], which writes one row of the table jobs for each. The same transaction records the new
//     index, so a crash neither loses nor repeats a job.
//  2. On the leader, [Recorder.Confirm] asks the voters for their stores' indexes, and commits the highest that a
//     majority has reached as an fsm.ConfirmHistory.
//  3. The state may then drop those jobs, and does so after min_job_age.
//
// A controller that was away may have missed jobs which the state has dropped. Its Recorder copies those rows from
// another controller. So all stores come to hold the same rows.
//
// A row holds an encoded fsm.ArchiveRecord, and a few columns to search by (store.go). It has neither the job's script
// nor its environment. query.go reads rows for sacct, and transfer.go moves a whole history for a backup or a restore.
package history
