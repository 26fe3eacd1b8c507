// Package rules compiles and runs a site's submit rules, whose expressions are in the expr language.
// It is not for outside programs.
//
// Rules run on the leader before a job is logged, so the log holds their outcome, and they may read
// the clock. An expression cannot loop for ever or reach anything but the [Job] that it is given.
package rules
