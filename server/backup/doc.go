// Package backup reads and writes backup files.
//
// A file is one line that names the format and its version, a gzip stream of length-delimited
// fsm.BackupPart messages, and the SHA-256 of all that. The checksum finds damage, not forgery.
//
// The parts are a manifest, the snapshot in pieces, and the jobs of the history. From cluster version 2, a large part
// that jobs share comes before the first of them, and not again with the others.
package backup
