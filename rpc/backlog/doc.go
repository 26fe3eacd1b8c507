// Package backlog orders what a node tells the leader, so that one job's step records delay nothing else. The agent uses it
// for what it has yet to send, and the leader for what it has yet to commit. It is not for outside programs.
package backlog
