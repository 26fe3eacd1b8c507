// Package stall notices work that does not finish, such as a write to a disk that hangs. It is not for outside programs.
//
// A call that is blocked in the kernel cannot be given a deadline, and returns no error. So each such call runs inside
// [Watch.Do], which notes when it began, and another goroutine asks [Watch.Overdue] whether a call has been under way for
// too long. Calls that keep failing count as one call that has not finished. A long call that is making progress says so with
// [Watch.Progress].
//
// A Watch also remembers how long its last three calls took, by which a caller can tell a slow disk from a hung one.
//
// A controller has a Watch for each kind of [Work]. This package only measures. Package replica withdraws a controller whose
// log or state machine is stalled, and package members hands the leadership over for the other kinds.
package stall
