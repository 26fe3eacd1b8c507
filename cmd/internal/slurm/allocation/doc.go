// Package allocation is what the commands that talk to nodes share: getting a job that has no script, finding a
// job's nodes, and keeping streams to them. It is not for outside programs.
//
// Once a job has started, nothing here needs a controller. If a stream to a node fails because a daemon on the way
// cannot be reached, it is opened again, so restarting an agent does not disturb a step.
package allocation
