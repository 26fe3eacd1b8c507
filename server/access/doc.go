// Package access decides what a caller may see, and which changes to the accounts they may make. It is pure, and not
// for outside programs.
//
// The gate of package api works out a caller's [Rights] once for each call. They follow from three things:
//
//   - The caller's level: user, operator or administrator. The host's owner and the cluster document's
//     administrators have the highest, and anyone else what sacctmgr gave them.
//   - The accounts that the caller coordinates, each with those below it.
//   - A token that is for some accounts only. Its holder is at most a coordinator of those.
//
// On a compute node nobody has a level or coordinates anything, since whoever broke into the node could speak for them.
//
// # Private data
//
// A call that returns something of a user or an account asks [Rights.SeesJob], [Rights.SeesUsage] or one of their
// kin (private.go), and leaves out what fails. A hidden thing gets the same error as one that does not exist.
// listings.go does that for the answers that have a structure of their own.
//
// Sentences name other jobs. The scheduler makes them once for all readers, and some are in the state, so
// [Rights.Redact] takes the hidden jobs out afterwards. It finds a job by the word "job" or "jobs" before its id.
//
// # Changes to the accounts
//
// [Rights.CheckChange] compares the catalog before and after a change (change.go). Its verdict holds only for that
// revision of the accounts, so the command must name the revision. limits.go says which way each field of rpc.Terms
// is stricter. A field that it does not list is one that no coordinator can change.
//
// An account is known by its name alone, so a new one inherits whatever has that name. A coordinator may therefore add none
// whose name jobs have used, or that the cluster document has (document.go).
package access
