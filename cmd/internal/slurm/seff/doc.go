// Package seff says how much of its CPUs and memory a job used. It is not for outside programs.
package seff
