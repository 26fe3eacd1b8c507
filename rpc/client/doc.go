// Package client is Quorate's Go SDK. Outside programs may import it, and every command uses it.
//
// A Client talks to the daemon on its own host, which tells the cluster who the user is. It has every
// call of the quorate.v1 API, and rides out an election by itself: a call that fails with UNAVAILABLE
// is repeated under the same request id, so it takes effect once however often it is sent.
//
// A call that has no answer within the Client's patience fails with an error for which Unreachable is
// true. Such a call may still have taken effect. A program that wants to try again later, safely,
// sets the request's RequestId itself. A refusal is never repeated; rpc.FailureOf gives its cause.
package client
