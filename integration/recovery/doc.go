// Package recovery tests stored data and the procedures of docs/recovery.md: backups, restoring and rebuilding a
// cluster, going on from one surviving controller, and damaged data directories. It holds only tests.
//
// Each file in testdata holds the data directories and a backup of an earlier release, which every build must open.
package recovery
