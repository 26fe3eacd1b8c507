// Package backup reads and writes backup files.
//
// A file is one line that names the format and its version, a gzip stream of length-delimited
// fsm.BackupPart messages, and the SHA-256 of all that. The checksum finds damage, not forgery.
package backup
