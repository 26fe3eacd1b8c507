// Package sacctdump reads what Slurm's sacct prints with --parsable or --parsable2, and makes jobs for ImportHistory of it. It is
// not for outside programs.
//
// A dump has a row for each stay of a job in the queue, which is a run, and one for each step. The rows of one job need
// not be together, nor in one file. So [Dump.Read] keeps them all, and [Dump.Jobs] then joins them.
//
//	command.go the sacct command to run
//	table.go   finds the header, and cuts lines into fields although sacct quotes nothing
//	values.go  the notations of times, sizes and lists of resources
//	row.go     reads one row as a run or a step
//	dump.go    reads files, and groups their rows by job
//	job.go     makes a job of its runs and steps
package sacctdump
