// Package units reads and writes durations and sizes of memory. It is not for outside programs.
//
// Parsing is exact: it uses no floating point, and refuses a value that does not fit its type.
package units
