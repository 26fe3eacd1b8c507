// Package scrontab sets, lists and removes a user's table of recurring jobs. It is not for outside programs.
//
// It reads the text of a table into entries, each with the request that sbatch would make of its #SCRON options. The
// cluster keeps both, and checks the schedules. Nothing of the user's environment or directory goes into an entry, so a
// table means the same from wherever it is set.
package scrontab
