// Package stall notices work that does not finish, such as a write to a disk that hangs. It is not for
// outside programs.
//
// A call that is blocked in the kernel cannot be given a deadline, and returns no error. So each such call
// runs under a [Watch], and another goroutine asks the watch how long the call has been under way.
package stall
