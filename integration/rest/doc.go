// Package rest tests Slurm's JSON, as the commands print it and as quorate rest serves it. It holds only tests, which have the
// build tag rest; make test-rest runs them.
//
// Every answer is checked against Slurm's OpenAPI document of its version; see package slurmschema. The documents'
// directory also holds some answers of a real Slurm.
//
// The files whose names begin with rest_ test the server, through the client in server_test.go. Those of a generated client fetch
// oapi-codegen and its runtime with the go command.
package rest
