// Package client is Quorate's Go SDK. Outside programs may import it, and every command uses it.
//
// A Client talks to the daemon on its own host, which tells the cluster who the user is. It has every
// call of the quorate.v1 API, and rides out an election by itself: a call that fails with UNAVAILABLE
// is repeated under the same request id, so it takes effect once however often it is sent.
//
// A call that has no answer within the Client's patience fails with an error for which Unreachable is
// true. The exception is a change that may have reached a leader: the Client says so on standard error,
// and repeats it until it has the outcome. That wait ends early only with the context, with a patience that the
// program or the user has set, or before the cluster forgets its answer, which it does after an hour. If rpc.NothingDone is true of the error, the
// change surely had no effect. Otherwise a program that wants to try again later, safely, must have set
// the request's RequestId itself.
//
// An answer that is too large for one message comes in parts, which the Client joins. The jobs of a listing with
// ShareSpecs share the memory of their specs' large fields.
//
// A refusal is never repeated; rpc.FailureOf gives its cause.
package client
