// Package fsmtest builds states with running jobs, for the tests of packages that read one. It is not for outside programs.
package fsmtest
