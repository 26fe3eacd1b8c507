// Package table prints rows in the formats that Slurm's -o and -O options describe, and sorts them as
// its --sort does, or prints them in the ruled columns of sacct and its kin, from a table with one row for each output field. It is not for outside programs.
//
// A field's value never reaches the output with control characters in it; the format's own text does.
package table
