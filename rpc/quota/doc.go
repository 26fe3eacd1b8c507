// Package quota bounds what one user can make a daemon hold or do: connections, calls, their bytes, and the time of its
// CPUs. It is not for outside programs.
//
// # Connections
//
// Every port and socket that a user can reach is a [Listener]. A connection begins unidentified. A Listener keeps only so many
// of those, and closes the oldest to make room for a new one, so silent connections cannot keep anybody out. A connection stops
// being unidentified when a handshake shows that it is from one of the cluster's hosts (tls.go), or when it is counted against
// its user ([Users.Connect]). One that is over the user's quota stays for a moment, so that its call can be told why.
//
// A daemon's limit of open files is divided like this:
//
//	1/2    users' connections, and those made for them. One user may hold as many as are still free, so at most half
//	1/32   the unidentified connections of each Listener, of which a controller has six
//	rest   the daemon's own files, and the connections of the cluster's hosts
//
// # Calls
//
// A [Call] is counted from its headers to its end. Between those:
//
//  1. It waits to read its request until the user's other requests leave room ([Call.Receive]). Meanwhile flow control keeps
//     all but one window of the request with the sender.
//  2. On a controller it waits for its turn, since only a few of a user's calls are worked on at once (turn.go).
//  3. Its answer is counted until gRPC has written it, which may be long after the call's end (answer.go).
//
// A call waits only for calls of the same user. On the local socket, which also carries long streams, the bytes of messages that
// have arrived only in part are counted as well (frames.go).
//
// [Queue] serves several owners in turn, and [CountEntries] says what a request would cost to decode.
package quota
