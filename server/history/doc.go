// Package history is each controller's own database of finished jobs, in SQLite. It is not for outside
// programs.
//
// The replicated state numbers jobs as they finish. A [Store] takes them in that order, and records
// how far it has come in the same transaction, so a crash neither loses nor repeats one. The state
// keeps a job until a majority of stores has it; a store that has missed jobs which are gone from the
// state copies them from another controller. So all stores come to hold the same rows.
package history
