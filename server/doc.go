// Package server is the controller. It is not for outside programs.
//
// Every controller keeps a copy of the state (package replica) and takes every call (package api).
// Each also keeps a history of finished jobs (package history).
//
// The one that leads also runs the scheduler (package sched), lets time pass, serves the nodes
// (package fleet) and sends mail. All of that ends with its term, and the next leader starts from the state alone.
package server
