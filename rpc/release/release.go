// Package release names this build of Quorate. It is not for outside programs.
package release

// Version is the release that daemons and commands report. make dist sets it at link time.
var Version = "0.2.0"
