// Package rest serves Slurm's REST API, as quorate rest. It is not for outside programs.
//
// # Rights
//
// The server holds none. It calls the controllers at their remote addresses, where a call without a token is refused, and puts the
// caller's token in the context of each call. It uses the local socket only to learn those addresses, so a request cannot act as
// the process, whoever runs that. The controllers check every token.
//
// # A request
//
// routes.go is the table of operations. [Server.serve] takes each request through the same steps:
//
//  1. It asks the cluster whose the token is, before it reads the body.
//  2. It waits for one of that user's turns, which bound the memory that a user can take.
//  3. The operation's handler returns an answer of the package slurmjson, or an error.
//  4. errors.go gives the error Slurm's number and status.
//
// A body is read by a table of fields, in which each of Slurm's keys is honoured or refused; see fields.go. Most fields become an
// option of sbatch or a setting of scontrol. Those commands then run on a console.NewEmbedded, so that a job or a reservation is
// parsed in one way only, with nothing of this process in it. The client of the API gives each change a request id and repeats it
// through an election.
//
// openapi.go makes the OpenAPI document from the routes, the tables of fields and the types of the answers.
package rest
