// Package members looks after the controllers as a group: who has caught up, whether the quorum would hold without one of
// them, who takes over, and whether their states agree. It is not for outside programs.
//
// Raft's own configuration is the one list of members, and package replica reads and changes it. This package decides when
// a change is safe. Its one source of facts is [Group.Survey], which asks every member for a [Report] of its log, its history
// and its stalls.
//
//	change.go     adds, removes and hands over, for an operator. Each step surveys the members first, and is refused if it
//	              would leave no quorum. A lock keeps two steps from relying on the same survey
//	autopilot.go  gives a vote to a new member once it has copied the history and kept up for a second. A member joins
//	              without one, so that its empty log cannot hold up commits
//	stalls.go     hands over when the leader cannot write its history or a snapshot, lacks the history, or its disk is much
//	              slower than another's
//	verify.go     has every member hash its state at one index of the log, and compares the hashes
//	history.go    waits for members to store the history, and finds those that lack a part of it
//
// No member is ever removed automatically; that takes an operator.
package members
