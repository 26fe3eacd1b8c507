// Package lease is the keeper's half of fencing: it decides when attempts may start, and when they must
// be killed. It reads no clock and does no I/O, and is not for outside programs.
package lease
