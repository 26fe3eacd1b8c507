// Package accounts has the accounts, associations and qualities of service (QOS), and the limits that they put on
// jobs. It is a part of the replicated state, and not for outside programs.
//
// The words are Slurm's. Accounts form a tree below root. An association lets one user run jobs in one account. A
// QOS is a class of jobs. Each of the three can carry limits.
//
// A [Catalog] holds them all. It never changes: [Catalog.Change] checks a change and returns a new Catalog.
//
// Checking a job against its limits takes three things:
//
//   - A [Scope] names a set of jobs, such as all jobs of an account, or one user's jobs under one QOS. A job is in
//     several scopes at once.
//   - [Counters] has the [Use] of every scope: how many jobs it has, and what they hold. The state updates it
//     with each change of a job, so a check never walks the jobs.
//   - [Catalog.Limits] returns each [Limit] that applies to a job, with the scope that it is on. [Limit.Excess]
//     says whether the job would exceed it.
//
// Admission, the scheduler and the state machine all make that same check. Resources are [Amounts], under Slurm's names.
//
// A limit on minutes and a grant are allocations. Their check also takes what finished jobs have spent, which package fsm
// keeps under each ledger (ledgers.go) and puts into the limit's [Allocation]. A running job counts with its whole time
// limit, so none need be stopped. The past use that decides priority is in package usage.
package accounts
