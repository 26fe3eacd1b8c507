// Package slurmschema checks JSON against Slurm's OpenAPI documents. It is only for the tests that make test-rest runs.
//
// The documents are not in the repository: the variable OPENAPI names their directory.
package slurmschema
