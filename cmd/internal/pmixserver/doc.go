// Package pmixserver is the program quorate-pmix: it hosts the server of libpmix 4, 5 or 6 for one step on one node. Package
// agent/step/pmix starts it, and explains how the two work together. It is not for outside programs.
//
// The library is loaded with purego, so the build needs neither cgo nor its headers. That makes any program which imports this
// package dynamically linked. All that is assumed of the library's binary interface is in library.go.
//
// Fences of the whole step and aborts are served. Spawning, publishing, connecting and fetching data on demand are not.
package pmixserver
