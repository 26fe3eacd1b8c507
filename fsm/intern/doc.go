// Package intern lets equal immutable values share one copy in memory. It is not for outside programs.
//
// It is like the standard package unique, but the shared value is decoded from its key, once. A [Pool] holds its
// values weakly, so the collector frees one when the last job that uses it is gone. Nobody counts references, and
// so a pool is no part of the replicated state: it changes where a value is, never what it is.
package intern
