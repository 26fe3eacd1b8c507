// Package rest tests Slurm's JSON, as the commands print it and as quorate rest serves it. It holds only tests, which have the
// build tag rest; make test-rest runs them.
//
// Every answer is checked against Slurm's OpenAPI document of its version; see schema_test.go. The documents are not in the
// repository: the variable OPENAPI names their directory, which also holds some answers of a real Slurm.
package rest
