// Package api answers the calls of quorate.v1. It is not for outside programs.
//
// A call is held to its user's quotas of connections, calls and bytes from its headers on (quotas.go, package quota). Only a few
// of a user's calls are worked on at once. One that waits for Raft gives up its turn meanwhile, and a handler that waits for
// anything else for long must do that itself.
//
// A call takes these steps:
//
//  1. A gRPC interceptor, called the gate (gate.go), forwards the call to the leader if this controller does not lead.
//     On the leader it works out the caller's uid and name, from the word of the caller's local daemon or from a token.
//     It puts them and the Raft term in the context, as a value of type call (call.go). The gate also applies the rate
//     limit, requires an administrator for AdminService, and refuses a change from a read-only token.
//  2. The handler checks the remaining rights (roles.go) and validates the whole request. Apply trusts what is in the log, so
//     nothing invalid may get there.
//  3. A handler that changes something proposes a command, and returns its result. A handler that only reads
//     passes a Raft barrier, and answers from one state.
//
// Package access says what private_data hides from a caller. A handler that reads asks the call's rights, and takes its
// jobs from visibleJobs (private.go).
//
// No answer may outgrow a message. Listings come in pages (page.go), in which jobs may share their large parts (specs.go).
// A job that is too large by itself is cut, and GetJobRest gives the rest (job_rest.go). Any other list is cut only
// where it would not fit (window.go). Both are only for a caller who joins the parts; any other gets all or an error.
//
// A client that hears no answer repeats its call with the same request id. If the first call succeeded, the repeat
// gets its result.
//
// A handler that lets a job into the queue also looks up its owner's groups (users.go), and leaves the decision to
// package admission. It then chooses whether to store the job's environment whole or as a difference (environment.go).
package api
