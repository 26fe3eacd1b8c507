// Package api answers the calls of quorate.v1. It is not for outside programs.
//
// Every call passes the gate, which forwards it if this controller does not lead, and
// otherwise works out who is calling. A handler then validates the request in full, since the log
// must hold nothing that Apply could stumble over, and either proposes one command or reads one
// state.
//
// The gate needs only the caller's uid and name. A handler that lets a job into the queue resolves its owner
// in full (users.go), and leaves the decision to package admission.
package api
