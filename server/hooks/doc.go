// Package hooks runs the site's controller_prolog and controller_epilog on the leader. It is not for outside programs.
//
// The state says which attempts wait for one of them (fsm/hooks.go). A [Runner] starts the program for each, and commits
// how it ended. It keeps nothing else: when its term ends it kills what still runs, and the next leader runs that again.
// So a program runs at least once for each attempt, and may run twice.
package hooks
