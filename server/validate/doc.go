// Package validate checks the single values that many requests have in common: labels, counts, times,
// and the names of nodes and partitions. It is not for outside programs.
//
// Each check takes the name of the request's field, which its refusal repeats, and returns nil for a
// good value. The bounds are those of rpc/limits.
package validate
